"""Pasted logs: who failed, what each error means, and which ops are quoted."""

from .cleaning import cleaned, without_commands, without_prefixes
from .explaining import Hint, accepts_old_forms, explanations
from .quotes import quoted

__all__ = ["Hint", "accepts_old_forms", "cleaned", "explanations", "quoted", "without_commands", "without_prefixes"]
