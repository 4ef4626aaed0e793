"""MLIR and logs that several tests start from."""

import json

from helpers import CASES


def case(name, *changes):
    text = (CASES / name).read_text()
    for old, new in zip(changes[::2], changes[1::2]):
        assert old in text
        text = text.replace(old, new)
    return text


def lone(kind, attrs, *types):
    *operands, result = (f"tensor<{type_}>" for type_ in types)
    names = ", ".join(f"%x{index}" for index in range(len(operands)))
    return f'%0 = "tf.{kind}"({names}) {{{attrs}}} : ({", ".join(operands)}) -> {result}\n'


LOG = case("unregistered_dialect.log")


WHOLE = case("half_converted.mlir")


POOLS_3D = ["reshape", "max_pool2d", "reshape", "max_pool2d", "reshape"]


WINDOW = 'ksize = [1, 2, 2, 1], strides = [1, 2, 2, 1], padding = "VALID"'

NAME = '</script><img src=x> "$a$" `b`\\'
NAMED = (
    (CASES / "remainder.mlir").read_text().replace("x5xf32>\n  return", f"x5xf32> loc({json.dumps(NAME)})\n  return")
)
