"""A kernel for each TOSA op that has a row to check it by. Importing a module registers its kernels."""

from . import elementwise, tensors, windows  # noqa: F401
from .registry import KERNELS

__all__ = ["KERNELS"]
