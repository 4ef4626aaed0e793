"""TensorFlow Lite, with the names of MLIR's `tfl` dialect. `table.py` has its rows."""
