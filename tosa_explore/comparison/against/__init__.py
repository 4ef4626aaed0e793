"""Holds another tool's conversion against the source, with no trace of how it was made.

Their TOSA is run once, which makes it the same as a back end's dump. The source is then run layer by layer, each time
from the last tensors of theirs that were matched, so that each layer is judged alone.
"""

from .blame import Fault
from .check import TheirCheck, TheirLayer
from .judging import compare_against
from .ledger import Match
from .theirs import Theirs, read_theirs

__all__ = ["Fault", "Match", "TheirCheck", "TheirLayer", "Theirs", "compare_against", "read_theirs"]
