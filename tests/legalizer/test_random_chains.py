"""A quick sample of the random chains. `.ci/run` runs more."""

from collections import Counter

import supported_ops
from chain_links import LINKS
from random_chains import FINE, outcome


def test_no_chain_is_wrong_and_every_supported_op_is_met():
    outcomes, met, supported = {}, set(), supported_ops.supported()
    for seed, name in enumerate(list(LINKS) * 20):
        is_owed = name in supported and name not in met  # all of its chains so far were declined
        if seed < 5 * len(LINKS) or is_owed:
            outcomes[seed], kinds = outcome(seed)
            met |= kinds
    assert {seed: text for seed, text in outcomes.items() if text not in FINE} == {}
    assert Counter(outcomes.values())["right"] > len(outcomes) * 0.6
    assert supported - met == set(), "add a link to tests/support/chain_links.py"
