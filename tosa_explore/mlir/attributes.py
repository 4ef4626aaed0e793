"""Reads types and attributes into plain Python values. What it does not know, it keeps as text."""

import re
from typing import Any

from ..ir import Quantization, Type, TypeName, dtypes
from .dense import Dense, float_from_bits, from_bytes, from_literal
from .scanner import NAME, Scanner

MAX_RANK = 32
_SCALAR = re.compile(r"(?:[su]?i\d+|bf16|tf32|f\d+\w*|index|none)\b", re.ASCII)
_TYPED = re.compile(rf":[ \t]*({_SCALAR.pattern})", re.ASCII)
_BOOLEAN = re.compile(r":[ \t]*i1\b")
_DIMENSION = re.compile(r"(\d{1,18}|\?|\*)\s*x", re.ASCII)
_NUMBER = re.compile(r"-?0x[0-9a-fA-F]{1,32}\b|[-+]?\d{1,400}(\.\d*)?([eE][-+]?\d+)?", re.ASCII)
_SIGIL_NAME = re.compile(r"[!#][\w$.]+", re.ASCII)
_TENSOR = re.compile(r"(?:tensor|!spirv\.arm\.tensor)\s*<")
_BUILTIN = re.compile(r"(?:memref|vector|complex|tuple)(?=<)")
_STORAGE = re.compile(r"\s*([iu]\d+|f\w+)", re.ASCII)
_SCALE = re.compile(r"(\d+\.?\d*(?:[eE][-+]?\d{1,3})?)\s*(?::\s*(-?\d{1,18}))?", re.ASCII)
_QUANTIZED = re.compile(r"[^,]*?(?:f\d+\s*:\s*(?P<axis>\d{1,2})\s*)?,(?P<scales>.*)", re.ASCII | re.DOTALL)
_DENSE = re.compile(r"(dense_resource|dense|opaque|sparse)\s*(?=<)")
_PAIR = re.compile(r"(\w+)\s*=\s*(-?\d{1,18})", re.ASCII)
_SYMBOL = re.compile(r"[\w$.-]+(?:::@[\w$.-]+)*", re.ASCII)


def _quantization(body: str) -> Quantization | None:
    """From what stands in the brackets of !quant.uniform."""
    parts = _QUANTIZED.fullmatch(body)
    pairs = _SCALE.findall(parts["scales"]) if parts else []
    if not parts or not pairs:
        return None
    scales, zero_points = (float(scale) for scale, _ in pairs), (int(zero or 0) for _, zero in pairs)
    return Quantization(tuple(scales), tuple(zero_points), int(parts["axis"] or 0))


class AttributeReader(Scanner):
    def __init__(self, text: str, first_line: int = 1) -> None:
        super().__init__(text, first_line)
        self.aliases: dict[str, Any] = {}

    def _angled(self) -> str | None:
        return self.bracketed() if self.text.startswith("<", self.at) else None

    def type(self) -> Type:
        """A tensor's type. Anything else becomes a scalar of an element type that no op accepts."""
        if self.match(_TENSOR):
            return self._tensor()
        if scalar := self.match(_SCALAR):
            return Type((), scalar[0].removeprefix("s"))
        name = self.match(_BUILTIN) or (self.sees("!") and self.match(_SIGIL_NAME))
        if not name:
            self.expected("a type")
        body = self._angled()
        if isinstance(alias := self.aliases.get(name[0]), Type):
            return alias
        if name[0] == "!tosa.shape" and body and re.fullmatch(r"\s*[0-9]{1,6}\s*", body):
            return Type((int(body),), "index")
        if name[0].startswith("!quant.") and (storage := _STORAGE.match(body or "")):
            return Type((), storage[1].replace("u", "ui"), _quantization(body or ""))
        if name[0].startswith(("!tf.", "!tf_type.")):
            return Type((), f"!tf_type.{name[0].partition('.')[2]}")
        return Type((), name[0] if body is None else f"{name[0]}<{body}>")

    def _tensor(self) -> Type:
        dims = []
        while dimension := self.match(_DIMENSION):
            dims.append(dimension[1])
        if len(dims) > MAX_RANK:
            self.fail(f"a tensor has more than {MAX_RANK} dimensions")
        with self.nested():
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
        return self.string() if self.sees('"') else (self.match(_SYMBOL) or self.expected("a name"))[0]

    def dictionary(self, starts: dict[str, int] | None = None) -> dict[str, Any]:
        """`starts` is told where in the text each value begins."""

        def entry() -> tuple[str, Any]:
            key = self.string() if self.sees('"') else (self.match(NAME) or self.expected("an attribute's name"))[0]
            has_value = self.take("=")
            if starts is not None:
                starts[key] = self.at
            return key, self.attribute() if has_value else True

        return dict(self.listed("{", "}", entry))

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
            return {"inputs": self.listed("(", ")", self.type), "results": self._results()}
        if self.sees("#"):
            return self._dialect_attribute()
        if dense := self.match(_DENSE):
            return self._dense(dense[1])
        if self.take("array<"):
            self.type()
            return tuple(
                self.listed(":", ">", self.attribute) if self.sees(":") else self.listed("", ">", self.attribute)
            )
        if self.peek(_SCALAR) or self.peek(_TENSOR) or self.sees("!"):
            return TypeName(self.type().dtype)
        word = (self.match(NAME) or self.expected("an attribute"))[0]
        if self.text.startswith(("<", "("), self.at):
            return f"{word}<{self.bracketed()}>"
        if word in ("true", "false", "unit"):
            self.match(_BOOLEAN)
            return word != "false"
        return word

    def _results(self) -> list[Type]:
        self.need("->")
        return self.listed("(", ")", self.type) if self.sees("(") else [self.type()]

    def _number(self, number: re.Match[str]) -> float | int:
        typed = self.match(_TYPED)
        dtype = typed[1] if typed else ""
        if dtype == "i1" and number[0] in ("0", "1"):
            return number[0] == "1"
        if "x" not in number[0]:
            return float(number[0]) if number[1] or number[2] or dtypes.is_float(dtype) else int(number[0])
        try:
            return float_from_bits(int(number[0], 16), dtype) if dtypes.is_float(dtype) else int(number[0], 16)
        except OverflowError:
            self.fail(f"{number[0]} does not fit {dtype}", number.start())

    def _dialect_attribute(self) -> Any:
        name = (self.match(_SIGIL_NAME) or self.expected("an attribute"))[0]
        body = self._angled()
        if body is None:
            return self.aliases.get(name, name)
        if name.endswith(".shape"):
            sizes = body.split("x") if body.strip() else []
            return None if "*" in body else tuple(int(s) if re.fullmatch("[0-9]{1,18}", s) else None for s in sizes)
        if "_zp" in body:
            return {key: int(value) for key, value in _PAIR.findall(body)}
        if name == "#tfl":  # an enum's name and value, or bytes in hexadecimal
            return body.split()[-1].strip('"') if body.strip() else ""
        return body.strip().rpartition("<")[2].removesuffix(">") if name.startswith(("#tosa", "#spirv")) else body

    def _dense(self, keyword: str) -> Dense:
        start = self.next()
        if keyword == "dense" and not self.text.startswith(('<"', '<["', '<[["', "<(", "<[("), start):
            end = self.text.find(">", start)
            if end < 0:
                self.fail("this constant is never closed")
            body, self.at = self.text[start + 1 : end], end + 1
        elif keyword == "dense" and self.text.startswith('<"0x', start):
            self.at = start + 1
            body = self.raw_string()
            self.need(">")
        else:
            body = self.bracketed()
        self.need(":")
        type_ = self.type()
        if not type_.static:
            self.fail("a constant needs a static shape", start)
        if keyword != "dense" or not dtypes.is_numeric(type_.dtype) or type_.dtype.startswith("complex"):
            return Dense(type_, resource=body.strip().strip('"') if keyword == "dense_resource" else "")
        try:
            hexadecimal = self.text.startswith('<"0x', start)
            return Dense(
                type_, from_bytes(bytes.fromhex(body[2:]), type_) if hexadecimal else from_literal(body, type_)
            )
        except (ValueError, OverflowError) as error:
            self.fail(f"cannot read this constant: {str(error)[:120]}", start)
