"""Reads types and attributes into plain Python values. What it does not know, it keeps as text."""

import itertools
import math
import operator
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..ir import Array, Quantization, Type, TypeName, dtypes
from .scanner import NAME, Scanner

MAX_RANK = 32
_LONGEST_SPELLING = 1000
_LIST_MARKS_TO_SPACES = str.maketrans("[],", "   ")
_BOOLEANS = {"false": 0, "true": 1}
_SCALAR = re.compile(r"(?:[su]?i\d+|bf16|tf32|f\d+\w*|index|none)\b", re.ASCII)
_TYPED = re.compile(rf":[ \t]*({_SCALAR.pattern})", re.ASCII)
_BOOLEAN = re.compile(r":[ \t]*i1\b")
_DIMENSION = re.compile(r"(\d{1,18}|\?|\*)\s*x", re.ASCII)
_NUMBER = re.compile(r"-?0x[0-9a-fA-F]{1,32}\b|[-+]?\d{1,400}(\.\d*)?([eE][-+]?\d+)?", re.ASCII)
_DIALECT_ATTRIBUTE = re.compile(r"#[\w$.]+", re.ASCII)
_TENSOR = re.compile(r"(?:tensor|!spirv\.arm\.tensor)\s*<")
_OTHER_TYPE = re.compile(r"(?:memref|vector|complex|tuple)(?=<)|![\w$.]+", re.ASCII)
_STORAGE = re.compile(r"[iu]\d+|f\w+", re.ASCII)
_SCALE = re.compile(r"(\d+\.?\d*(?:[eE][-+]?\d{1,3})?)\s*(?::\s*(-?\d{1,18}))?", re.ASCII)
_QUANTIZED = re.compile(r"[^,]*?(?:f\d+\s*:\s*(?P<axis>\d{1,2})\s*)?,(?P<scales>.*)", re.ASCII | re.DOTALL)
_DENSE = re.compile(r"(dense_resource|dense|opaque|sparse)\s*(?=<)")
_PLAIN_CONTENTS = re.compile(r'<([^">]*+)>')
_PAIR = re.compile(r"(\w+)\s*=\s*(-?\d{1,18})", re.ASCII)
_SYMBOL = re.compile(r"[\w$.-]+(?:::@[\w$.-]+)*", re.ASCII)


@dataclass(frozen=True, eq=False)
class DenseLiteral:
    type: Type
    data: Array | None = None
    """None if it is elided, is not made of numbers, or lives in a resource."""
    resource: str = ""


def _float_from_bits(bits: int, dtype: str) -> float:
    held = dtypes.to_numpy(dtype)
    return float(np.frombuffer(bits.to_bytes(held.itemsize, "little"), held)[0])


def _shaped(flat: Array, type_: Type) -> Array:
    if flat.size == 1:
        return np.broadcast_to(flat.reshape(()), type_.shape)
    if flat.size != math.prod(type_.shape):
        raise ValueError(f"it has {flat.size} elements, and a tensor<{type_}> has {math.prod(type_.shape)}")
    return flat.reshape(type_.shape)


def _signed(flat: Array, dtype: str) -> Array:
    """MLIR's integers have no sign, so 255 and -1 are the same i8."""
    spare = 64 - {"i4": 4, "i48": 48}.get(dtype, 64)
    return ((flat.astype(np.int64) << spare) >> spare).astype(dtypes.to_numpy(dtype))


def from_bytes(raw: bytes | memoryview, type_: Type) -> Array:
    """The contents of a constant that is written in hexadecimal, or that lives in a resource."""
    count, dtype = math.prod(type_.shape), type_.dtype
    if dtype == "i1":
        bits = np.frombuffer(raw, np.uint8)
        if len(raw) == math.ceil(count / 8) < count:  # eight to a byte
            bits = np.unpackbits(bits, count=count, bitorder="little")
        return _shaped(bits != 0, type_)
    if width := dtypes.PACKED_BYTES.get(dtype):
        wide = np.pad(np.frombuffer(raw, np.uint8).reshape(-1, width), ((0, 0), (0, 8 - width)))
        return _shaped(_signed(wide.view(np.int64).ravel(), dtype), type_)
    flat = np.frombuffer(raw, dtypes.to_numpy(dtype))
    return _shaped(_signed(flat, dtype) if dtype == "i4" else flat, type_)


def _from_literal(text: str, type_: Type) -> Array:
    lists = sum(itertools.accumulate(type_.shape[:-1], operator.mul, initial=1))
    if text.count("[") not in (0, 1, lists) and 0 not in type_.shape:
        raise ValueError(f"its lists do not have the shape of a tensor<{type_}>")
    words, dtype = text.translate(_LIST_MARKS_TO_SPACES).split(), type_.dtype
    if dtypes.is_float(dtype):
        numbers = [_float_from_bits(int(word, 16), dtype) if word.startswith("0x") else float(word) for word in words]
        with np.errstate(over="ignore"):
            return _shaped(np.array(numbers).astype(dtypes.to_numpy(dtype)), type_)
    whole = [_BOOLEANS[word] if word in _BOOLEANS else int(word, 16 if "x" in word else 10) for word in words]
    bits = 8 * dtypes.to_numpy(dtype).itemsize
    if whole and not -(2 ** (bits - 1)) <= min(whole) <= max(whole) < 2**bits:
        raise ValueError(f"it holds a number that does not fit {dtype}")
    return _shaped(_signed(np.array([number % 2**64 for number in whole], np.uint64), dtype), type_)


def _quantization(body: str) -> Quantization | None:
    """From what stands in the brackets of !quant.uniform."""
    if (parts := _QUANTIZED.fullmatch(body)) and (pairs := _SCALE.findall(parts["scales"])):
        scales, zero_points = tuple(float(scale) for scale, _ in pairs), tuple(int(zero or 0) for _, zero in pairs)
        return Quantization(scales, zero_points, int(parts["axis"] or 0))
    return None


class AttributeReader(Scanner):
    def __init__(self, text: str, first_line: int = 1) -> None:
        super().__init__(text, first_line)
        self.aliases: dict[str, Any] = {}

    def _angled(self) -> str:
        """What stands in the angle brackets straight after a name, if there are any."""
        return self.bracketed().strip() if self.text.startswith("<", self.at) else ""

    def type(self) -> Type:
        """A tensor's type. Anything else becomes a scalar of an element type that no op accepts."""
        if self.match(_TENSOR):
            return self._tensor()
        if scalar := self.match(_SCALAR):
            return Type((), scalar[0].removeprefix("s"))
        name, body = self.expect(_OTHER_TYPE, "a type"), self._angled()
        if isinstance(alias := self.aliases.get(name), Type):
            return alias
        if name == "!tosa.shape" and re.fullmatch("[0-9]{1,6}", body):
            return Type((int(body),), "index")
        if name.startswith("!quant.") and (storage := _STORAGE.match(body)):
            return Type((), storage[0].replace("u", "ui"), _quantization(body))
        if name.startswith(("!tf.", "!tf_type.")):
            return Type((), f"!tf_type.{name.partition('.')[2]}")
        return Type((), f"{name}<{body}>" if body else name)

    def _tensor(self) -> Type:
        dims = []
        while dimension := self.match(_DIMENSION):
            dims.append(dimension[1])
        if len(dims) > MAX_RANK:
            self.fail(f"a tensor has more than {MAX_RANK} dimensions")
        with self.nested("<"):
            element = self.type()
            if self.take(","):
                self.attribute()
        self.need(">")
        sizes = None if "*" in dims else tuple(None if dim == "?" else int(dim) for dim in dims)
        return Type(sizes, element.dtype, element.quantization)

    def types(self) -> list[Type]:
        """One type, several with commas, or a list in brackets."""
        if self.sees("("):
            return self.listed("(", ")", self.type)
        found = [self.type()]
        while self.take(","):
            found.append(self.type())
        return found

    def symbol(self) -> str:
        self.need("@")
        return self.string() if self.sees('"') else self.expect(_SYMBOL, "a name")

    def dictionary(self, spellings: dict[str, str] | None = None) -> dict[str, Any]:
        """`spellings` is told how each value is written."""

        def entry() -> tuple[str, Any]:
            key = self.string() if self.sees('"') else self.expect(NAME, "an attribute's name")
            has_value, start = self.take("="), self.at
            value = self.attribute() if has_value else True
            if spellings is not None:
                spellings[key] = self.spelling(start)
            return key, value

        return dict(self.listed("{", "}", entry))

    def spelling(self, start: int) -> str:
        """The text from `start` to the cursor, or only its beginning if it is as long as a weight."""
        return self.text[start : min(self.at, start + _LONGEST_SPELLING)].strip()

    def attribute(self) -> Any:
        if number := self.match(_NUMBER):
            return self._number(number)
        if self.sees('"'):
            return self.string()
        if self.sees("["):
            return tuple(self.listed("[", "]", self.attribute))
        if self.sees("{"):
            return self.dictionary()
        if self.sees("@"):
            return self.symbol()
        if self.sees("<"):
            return self.bracketed().strip()
        if self.sees("("):
            return self._function_type()
        if self.sees("#"):
            return self._dialect_attribute()
        if dense := self.match(_DENSE):
            return self._dense(dense[1])
        if self.take("array<"):
            self.type()
            self.take(":")
            return tuple(self.listed("", ">", self.attribute))
        if self.peek(_SCALAR) or self.peek(_TENSOR) or self.sees("!"):
            return TypeName(self.type().dtype)
        word = self.expect(NAME, "an attribute")
        if self.text.startswith(("<", "("), self.at):
            return f"{word}<{self.bracketed()}>"
        if word in ("true", "false", "unit"):
            self.match(_BOOLEAN)
            return word != "false"
        return word

    def _function_type(self) -> dict[str, list[Type]]:
        inputs = self.types()
        self.need("->")
        return {"inputs": inputs, "results": self.types() if self.sees("(") else [self.type()]}

    def _number(self, number: re.Match[str]) -> float | int:
        typed = self.match(_TYPED)
        dtype = typed[1] if typed else ""
        if dtype == "i1" and number[0] in ("0", "1"):
            return number[0] == "1"
        if "x" not in number[0]:
            return float(number[0]) if number[1] or number[2] or dtypes.is_float(dtype) else int(number[0])
        try:
            return _float_from_bits(int(number[0], 16), dtype) if dtypes.is_float(dtype) else int(number[0], 16)
        except OverflowError:
            self.fail(f"{number[0]} does not fit {dtype}", number.start())

    def _dialect_attribute(self) -> Any:
        name = self.expect(_DIALECT_ATTRIBUTE, "an attribute")
        body = self._angled()
        if name.endswith(".shape"):
            sizes = body.split("x") if body else []
            return None if "*" in body else tuple(int(s) if re.fullmatch("[0-9]{1,18}", s) else None for s in sizes)
        if not body:
            return self.aliases.get(name, name)
        if "_zp" in body:
            return {key: int(value) for key, value in _PAIR.findall(body)}
        if name == "#tfl":  # an enum's name and value, or bytes in hexadecimal
            return body.split()[-1].strip('"')
        return body.rpartition("<")[2].removesuffix(">") if name.startswith(("#tosa", "#spirv")) else body

    def _dense(self, keyword: str) -> DenseLiteral:
        start = self.next()
        body = plain[1] if (plain := self.match(_PLAIN_CONTENTS)) else self.bracketed()
        self.need(":")
        type_ = self.type()
        if not type_.static:
            self.fail("a constant needs a static shape", start)
        if keyword == "dense_resource":
            return DenseLiteral(type_, resource=body.strip('" '))
        if keyword != "dense" or not dtypes.is_numeric(type_.dtype) or type_.dtype in dtypes.PARTS:
            return DenseLiteral(type_)
        try:
            if body.startswith('"0x'):
                return DenseLiteral(type_, from_bytes(bytes.fromhex(body[3:-1]), type_))
            return DenseLiteral(type_, _from_literal(body, type_))
        except (ValueError, OverflowError) as error:
            self.fail(f"cannot read this constant: {str(error)[:120]}", start)
