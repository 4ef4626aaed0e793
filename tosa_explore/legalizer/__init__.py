"""The driver, the trace and the rules that turn `tf` ops into legal TOSA."""

from .driver import legalize, load_and_legalize
from .result import Result
from .rule import Rule
from .rules import RULES
from .trace import Step

__all__ = ["RULES", "Result", "Rule", "Step", "legalize", "load_and_legalize"]
