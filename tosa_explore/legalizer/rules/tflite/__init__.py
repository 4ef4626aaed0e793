"""The rules for `tfl` ops. A float op becomes its TensorFlow ops, and a quantized one goes straight to integer TOSA."""

from . import arithmetic, floats, layers, moving, softmax

MODULES = (floats, layers, arithmetic, softmax, moving)
