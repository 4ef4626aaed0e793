"""The driver, the trace and the rules that turn `tf` ops into legal TOSA."""

from .driver import legalize
from .rule import Rule
from .rules import RULES
from .trace import Step, Trace

__all__ = ["RULES", "Rule", "Step", "Trace", "legalize"]
