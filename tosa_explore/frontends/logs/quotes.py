"""Finds the MLIR in a pasted text. Every line keeps its number.

It takes off what terminals, mail, Markdown and loggers add. Where TensorFlow, Keras or TFLite describes an op in its
own words, it writes that op as MLIR. Then it reads the ops and functions that stand among the other lines.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from ...geometry import Axis
from ...ir import Diagnostic
from ...mlir.reader import Function, functions
from ...mlir.scanner import SyntaxFault, line_end
from ...mlir.syntax import FUNCTIONS, Parser, RawOp

_Sizes = Sequence[int]
"""An unknown size is 0."""

_OP_START = re.compile(
    r'%[\w$.-]{1,99}(?::\d+)?(?:, %[\w$.-]{1,99}(?::\d+)?){0,9} = (?=["a-z])|"\w{1,30}\.[\w.]{1,99}"\('
    r"|\b(?:func\.func|spirv\.ARM\.Graph) (?=@|private|public)|\b(?:func\.)?return %"
)
_LONGEST_PREFIX = 200
_DIAGNOSTIC = r"\b(?:error|note): "
_ONLY_A_PREFIX = re.compile(rf"[ \t]*\n\s*(?!.*{_DIAGNOSTIC}).{{0,{_LONGEST_PREFIX}}}")
_NEARBY_QUOTES = 8
"""How many earlier quotes with the same types are searched for a repeat, so that a long log takes linear time."""
_LONGEST_MESSAGE = 300
_ECHO = re.compile(r".*\n[ \t]*\^~*[ \t]*$", re.MULTILINE)  # a tool repeats one line, which may be part of an op
_FILLER = re.compile(r"(?:\s+|//.*|\^bb.*)*+")

_COLOUR = re.compile(r"(?:\x1b|␛|\\x1b|\\033)?\[[0-9;]{1,20}m|\x1b\[[0-9;?]{0,20}[A-Za-z]")
_FENCE = re.compile(r"^[ \t>]*(```|~~~)[\w+-]*[ \t]*$", re.MULTILINE)
_CHATTER = ("WARNING: Different TOSA", "[INFO] ", "VGF [", "Successfully saved", "Warning: will overwr")
"""How the lines start that Arm's tools print among the MLIR."""
_CHATTER_LINE = re.compile(f"^(?:{'|'.join(map(re.escape, _CHATTER))}).*", re.MULTILINE)
_COMMAND = re.compile(r"^\$ .*", re.MULTILINE)
_QUOTE = re.compile(r"^(?:> ?)+", re.MULTILINE)
_KNOWN_PREFIX = r"(?:\[?\d{4}-\d\d-\d\d[T ][\d:.,]{5,20}Z?\]? ?|E(?: {3}|$))+"  # a timestamp, or pytest's mark
_NO_PREFIX = re.compile(rf"//|{_DIAGNOSTIC}|%\w|\{{")

_TFLITE_DETAIL = re.compile(r"^[ \t]*(tf\.\w+)\(([^\n()]*)\) -> (\([^\n()]*\)) : (\{[^\n]*\})[ \t]*$", re.MULTILINE)
_NODE = re.compile(
    r"Negative dimension size caused by subtracting \d+ from \d+ for '\{\{node (?P<node>[\w./-]{1,300})\}\} = "
    r"(?P<kind>\w{1,40})\[(?P<attrs>[^\n']{1,600})\]\([^\n']{0,900}\)' "
    r"with input shapes: (?P<shapes>[\[\]\d?, ]{1,200})"
)
_NODE_ATTRIBUTE = re.compile(r'(\w+)=(\[[\d, ]*\]|"\w*")')
_NODE_TYPES = {"DT_HALF": "f16", "DT_BFLOAT16": "bf16", "DT_DOUBLE": "f64"}
_KERAS = re.compile(
    r"(?:when calling (?P<pool>Max|Average)Pooling\dD\.call\(\)\.(?P<gap>\s{1,99}))?"
    r"Computed output size would be (?:zero or )?negative\. Received(?P<arguments>.{1,500})"
)
_KERAS_ARGUMENT = re.compile(r"`([\w. ]+)=([^`]*)`")


def mentions(text: str, *words: str) -> bool:
    """Whether any of the words is in the text.

    On hexadecimal weights, a search for a word's first character is many times quicker than `word in text`.
    """
    for word in words:
        at = -1
        while (at := text.find(word[0], at + 1)) >= 0:
            if text.startswith(word, at):
                return True
    return False


def cleaned(text: str) -> str:
    """Without colours, fences, quote marks, and the chatter of tools."""
    text = text.removeprefix("\ufeff").replace("\xa0", " ")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if mentions(text, "\x1b", "[0m"):
        text = _COLOUR.sub("", text)
    if mentions(text, "```", "~~~"):
        text = _FENCE.sub("", text)
    if mentions(text, *_CHATTER):
        text = _CHATTER_LINE.sub("", text)
    return _QUOTE.sub("", text) if text.startswith(">") or mentions(text, "\n> ") else text


def _prefix_pattern(line: str) -> str | None:
    """A pattern for what stands before the op on a line. A word with a digit may change from line to line."""
    start = _OP_START.search(line, 0, 2 * _LONGEST_PREFIX)
    prefix = line[: start.start()].strip() if start else ""
    if not prefix or len(prefix) > _LONGEST_PREFIX or _NO_PREFIX.search(prefix):
        return None
    parts = (
        r"(?=[^\W\d]*\d)\w++" if re.search(r"\d", part) else re.escape(part) for part in re.findall(r"\w+|\S", prefix)
    )
    return "".join(rf"[ \t]*{part}" for part in parts) + r"(?!\w)"


def without_prefixes(text: str) -> str:
    """Without what a CI, a test runner or a logger puts before each line. Ops on neighbouring lines show what it is."""
    patterns = (_prefix_pattern(line) for line in text.split("\n") if line.strip())
    shared = Counter(first for first, second in pairwise(patterns) if first and first == second)
    learnt = sorted((pattern for pattern, _ in shared.most_common(4)), key=len, reverse=True)
    return re.sub(f"^(?:{'|'.join([*learnt, _KNOWN_PREFIX])})", "", text, flags=re.MULTILINE)


def without_commands(text: str) -> str:
    """Without the lines that were typed at a shell's prompt."""
    return _COMMAND.sub("", text) if mentions(text, "$ ") else text


def _from_tflite_detail(detail: re.Match[str]) -> str:
    name, operands, results, attrs = detail.groups()
    names = ", ".join(f"%operand{index}_{detail.start()}" for index in range(operands.count("tensor<")))
    return (
        f'%result_{detail.start()}:{results.count("tensor<")} = "{name}"({names}) {attrs} : ({operands}) -> {results}'
    )


def _sizes(text: str) -> _Sizes:
    return [int(size) if size.isdigit() else 0 for size in re.findall(r"\d{1,9}|\?|None", text)]


def _window_op(kind: str, shapes: Sequence[_Sizes], attrs: Mapping[str, object], dtype: str = "f32") -> str | None:
    """The op as MLIR with an unranked result, or None if a size is unknown. An unknown batch is taken as 1."""
    if not shapes or not all(shapes):
        return None
    (batch, *sizes), *weights = shapes[:2]
    shapes = [[batch or 1, *sizes], *weights]
    if any(0 in shape for shape in shapes):
        return None
    names = ", ".join(["%input", "%filter"][: len(shapes)])
    types = ", ".join(f"tensor<{'x'.join(map(str, shape))}x{dtype}>" for shape in shapes)
    listed = ", ".join(f"{key} = {value}" for key, value in attrs.items())
    return f'%0 = "tf.{kind}"({names}) {{{listed}}} : ({types}) -> tensor<*x{dtype}>'


def _from_node(message: re.Match[str]) -> str:
    shapes = [_sizes(shape) for shape in re.findall(r"\[(.*?)\]", message["shapes"])]
    dtype = next((dtype for name, dtype in _NODE_TYPES.items() if f"T={name}," in message["attrs"]), "f32")
    op = _window_op(message["kind"], shapes, dict(_NODE_ATTRIBUTE.findall(message["attrs"])), dtype)
    layer = message["node"].rpartition("/")[0] or message["node"]
    return f'{op} loc("{layer}")' if op else message[0]


def _from_keras(message: re.Match[str]) -> str:
    """Keras does not say where the channels are. They are last, as by default, unless the window would then fit."""
    given = {key: _sizes(value) for key, value in _KERAS_ARGUMENT.findall(message["arguments"])}
    data, weight = given.get("inputs.shape") or given.get("inputs shape", []), given.get("kernel shape")
    kernel, rank = weight[:-2] if weight else given.get("pool_size", []), len(data) - 2
    strides, dilations = given.get("strides", []), given.get("dilation_rate", [1] * rank)
    complete = all(len(each) == rank and all(each) for each in (data[1:-1], kernel, strides, dilations))
    if rank not in (2, 3) or not complete or not (weight or message["pool"]):
        return message[0]
    channels_last = not all(Axis(*numbers).fits for numbers in zip(data[1:-1], kernel, strides, dilations))
    spatial = "HW" if rank == 2 else "DHW"

    def on_every_axis(numbers: _Sizes) -> _Sizes:
        return [1, *numbers, 1] if channels_last else [1, 1, *numbers]

    layout = f'"N{spatial}C"' if channels_last else f'"NC{spatial}"'
    attrs = {"data_format": layout, "padding": '"VALID"', "strides": on_every_axis(strides)}
    if weight:
        op = _window_op(f"Conv{rank}D", [data, weight], attrs | {"dilations": on_every_axis(dilations)})
    else:
        kind = "MaxPool" if message["pool"] == "Max" else "AvgPool"
        op = _window_op(kind if rank == 2 else f"{kind}3D", [data], attrs | {"ksize": on_every_axis(kernel)})
    return f"{message['gap'] or ''}{op}" if op else message[0]


def _repeats(op: RawOp, before: RawOp, text: str) -> bool:
    """Whether `before` stands in a tool's message, and `op` is its source line, which the tool shows below that."""
    lead = text[max(before.at - _LONGEST_MESSAGE, 0) : before.at].rpartition("\n")[2]
    return op.name == before.name and bool(re.search(_DIAGNOSTIC, lead))


def _runs(parser: Parser) -> Iterator[tuple[list[RawOp], SyntaxFault | None]]:
    """Yields each function and each run of ops on consecutive lines, with the fault of any line missing from it.

    A line is missing if it borders the run and cannot be read, or if the run lies in a function that cannot be read.
    """
    text = parser.text
    at = end = 0  # where the search goes on, and where the last op or unreadable line ended
    run: list[RawOp] = []
    fault = None
    in_broken_function = None
    while start := _OP_START.search(text, at):
        parser.at, at = start.start(), start.end()
        follows = any(between.fullmatch(text, end, start.start()) for between in (_FILLER, _ONLY_A_PREFIX))
        try:
            op = parser.op()
        except SyntaxFault as error:
            if _ECHO.match(text, at):
                continue
            if run:
                yield run, fault or (error if follows else None)
            if start[0].startswith(FUNCTIONS):
                in_broken_function = error
            run, fault, end = [], error, line_end(text, at)
            at += 1  # past the quote of its name, which could start an op too
            continue
        if run and (not follows or op.name in FUNCTIONS or run[-1].name in FUNCTIONS or _repeats(op, run[-1], text)):
            yield run, fault
            run, fault = [], None
        run.append(op)
        fault = (fault if follows else None) or in_broken_function
        if op.name in FUNCTIONS or op.name.endswith("return"):
            in_broken_function = None
        at = end = parser.at
    if run:
        yield run, fault


def _attributes_agree(first: Function, second: Function) -> bool:
    """Whether no attribute differs between two quotes of the same ops. One spelling may leave out its defaults."""
    return all(
        str(one.attrs[key]) == str(other.attrs[key])
        for one, other in zip(first.graph.ops, second.graph.ops)
        for key in one.attrs.keys() & other.attrs.keys()
    )


def quoted(text: str) -> list[Function]:
    """The functions and ops that a log quotes. Of an op that is quoted twice, the later quote is kept."""
    text = _TFLITE_DETAIL.sub(_from_tflite_detail, without_commands(text))
    parser = Parser(_KERAS.sub(_from_keras, _NODE.sub(_from_node, text)))
    found: list[Function] = []
    places: dict[object, list[int]] = {}  # in `found`, by the ops' names and types
    for run, fault in _runs(parser):
        try:
            read = functions(parser, run)
        except SyntaxFault:
            continue
        for function in read:
            if fault and function.fragment:
                why = f"Only some of the ops here can be read, so they are not the whole model. At {fault}"
                function = replace(function, diagnostics=(Diagnostic("unreadable", why, line=fault.line),))
            if function.graph.ops:
                key = tuple((op.name, *(v.type for v in (*op.inputs, *op.outputs))) for op in function.graph.ops)
                alike = places.setdefault(key, [])
                earlier = next((at for at in alike[-_NEARBY_QUOTES:] if _attributes_agree(found[at], function)), None)
                if earlier is None:
                    alike.append(len(found))
                    found.append(function)
                else:
                    found[earlier] = function
    return found
