"""One window on concrete values, and the windows of a whole network, with everything that their pictures say."""

from .example import Index

__all__ = ["Index"]
