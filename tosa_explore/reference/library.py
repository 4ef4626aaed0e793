"""Loads TensorFlow on first use, and reads its op registry and its error messages."""

import os
import re
from functools import cache
from typing import Any

from ..ir import dtypes


class Rejected(Exception):
    """TensorFlow or LiteRT cannot or must not run this op. The message says why."""


@cache
def tensorflow() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    return tf


@cache
def op_def(kind: str) -> Any:
    """TensorFlow's definition of an op, or None for a custom op that it does not know."""
    tf = tensorflow()
    try:
        return tf.Graph().op_def_for_type(kind)
    except (tf.errors.NotFoundError, RuntimeError):
        return None


def tf_dtype(dtype: str) -> Any:
    name = dtypes.to_numpy(dtype).name if dtypes.is_numeric(dtype) else dtype.removeprefix("!tf_type.")
    return tensorflow().as_dtype(name)


def plain_message(error: Exception) -> str:
    """The sentence in a TensorFlow or Keras error that names the cause, without node dumps and colour codes."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(getattr(error, "message", error)))
    if "in user code:" in text:  # AutoGraph puts a traceback first
        text = re.split(r"\n\s+\w+(?:Error|Exception): ", text)[-1]
    text = re.sub(
        r"Exception encountered when calling \S+( '[^']*' \(type \w+\)\.)?|\{\{function_node .*?\}\}", "", text
    )
    text = re.split(r" for '\{\{node| for '[^']*' \(op:|\[Op:|\[\[|\n\s*\n|Arguments received", text.strip())[0]
    return " ".join(text.split())[:400].rstrip(".") + "." if text else type(error).__name__ + "."
