"""What the library refuses to take on. Each limit is well above any real model's needs."""

MAX_FILE_BYTES = 8 << 30
MAX_NESTING = 64
"""Brackets in text, and calls within calls."""
MAX_OPS = 500_000
"""After calls are inlined."""
MAX_PASSES = 1024
"""Of one loop that is unrolled."""
MAX_PASSES_RUN = 100_000
"""Of one `tosa.while_loop` that is run, with those of the loops inside it."""
MAX_UNREADABLE_LINES = 100
"""That the reader passes over. A text with more is not MLIR."""
MAX_UNROLLED_OPS = 50_000
"""What one loop or recurrent layer may become."""
MAX_TENSOR_BYTES = 2**31 - 1
"""A larger tensor is never made, folded or run. It is level 8K's limit too."""
