"""One pool or convolution, on its own, with everything that the pictures say about it. It needs no TensorFlow."""

from .settings import Settings
from .study import Index, Study

__all__ = ["Index", "Settings", "Study"]
