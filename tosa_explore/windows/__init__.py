"""One pool or convolution on concrete values, with everything that its pictures say. It needs no TensorFlow."""

from .study import Index

__all__ = ["Index"]
