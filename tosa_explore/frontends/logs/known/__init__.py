"""The table of known messages. The first row that matches an error explains it."""

from . import any_tool, back_ends, converters, validators
from .row import Known, Weight

KNOWN = (*converters.ROWS, *back_ends.ROWS, *validators.ROWS, *any_tool.ROWS)

__all__ = ["KNOWN", "Known", "Weight"]
