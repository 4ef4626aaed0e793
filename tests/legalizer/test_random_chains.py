"""A quick sample of the random chains. `.ci/run` runs more."""

from collections import Counter

import supported_ops
from chain_links import LINKS
from random_chains import FINE, outcome


def test_no_chain_is_wrong_and_every_supported_op_is_met():
    outcomes, met = {}, set()
    for seed in range(5 * len(LINKS)):
        outcomes[seed], kinds = outcome(seed)
        met |= kinds
    assert {seed: text for seed, text in outcomes.items() if text not in FINE} == {}
    assert Counter(outcomes.values())["right"] > len(outcomes) * 0.6
    assert supported_ops.supported().keys() - met == set(), "add a link to tests/support/chain_links.py"
