"""The rules for `tfl` ops. A float op becomes its TensorFlow ops, and a quantized one goes straight to integer TOSA."""

from . import arithmetic, conversions, floats, layers, lookups, lstm, moving, softmax

MODULES = (floats, lstm, moving, layers, arithmetic, softmax, lookups, conversions)
