"""Pasted logs: find the ops that they quote, and explain the messages that we know."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from ..ir import Diagnostic
from ..mlir.reader import Function, fragment, functions
from ..mlir.scanner import SyntaxFault
from ..mlir.syntax import FUNCTIONS, Parser, RawOp

_COLOUR = re.compile(r"(?:\x1b|␛|\\x1b|\\033)?\[[0-9;]{1,20}m|\x1b\[[0-9;?]{0,20}[A-Za-z]")
_FENCE = re.compile(r"^[ \t>]*(```|~~~)[\w+-]*[ \t]*$", re.MULTILINE)
_CHATTER = re.compile(  # a shell's prompt, and what Arm's tools print among the MLIR
    r"\n(?:\$ |WARNING: Different TOSA|\[INFO\] |VGF \[|Successfully saved|Warning: will overwr).*"
)
_QUOTE = re.compile(r"^(?:> ?)+", re.MULTILINE)
_SIGNS = re.compile(
    r"^(?![ \t]*//).{0,400}?(?:\berror\b|\bnote:|Error\b|Exception\b|\bTraceback\b|\bfailed\b|ERROR)", re.M
)
_OP_START = re.compile(
    r'%[\w$.-]{1,99}(?::\d+)?(?:, %[\w$.-]{1,99}(?::\d+)?){0,9} = (?=["a-z])|"\w{1,30}\.[\w.]{1,99}"\('
    r"|\b(?:func\.func|spirv\.ARM\.Graph) (?=@|private|public)|\b(?:func\.)?return %"
)
_KNOWN_PREFIX = r"(?:\[?\d{4}-\d\d-\d\d[T ][\d:.,]{5,20}Z?\]? ?|E(?: {3}|$))+"  # a timestamp, or pytest's mark
_LONGEST_PREFIX = 200
_DIAGNOSTIC = r"\b(?:error|note): "
_NO_PREFIX = re.compile(rf"//|{_DIAGNOSTIC}|%\w|\{{")
_ONLY_A_PREFIX = re.compile(rf"[ \t]*\n\s*(?!.*{_DIAGNOSTIC}).{{0,{_LONGEST_PREFIX}}}")
_NEARBY_QUOTES = 8
_ECHO = re.compile(r".*\n[ \t]*\^~*[ \t]*$", re.MULTILINE)  # a tool repeats one line, which may be part of an op
_FILLER = re.compile(r"(?:\s+|//.*|\^bb.*)*+")
_TFLITE_DETAIL = re.compile(r"^[ \t]*(tf\.\w+)\(([^\n()]*)\) -> (\([^\n()]*\)) : (\{[^\n]*\})[ \t]*$", re.MULTILINE)

_PASTE_IR = "Paste the op or the whole file, and it can be checked."
_MESSAGES = [
    (
        r"unregistered dialect|[Dd]ialect `\w+' not found|dialect '\w+' which is not loaded",
        "unregistered-dialect",
        "The log blames a dialect, but the cause is an op that was never converted to TOSA. The next tool does not "
        "know that op's dialect.",
        "Allowing unregistered dialects only hides it. Convert the op, with tx.legalize.",
    ),
    (
        r"failed to legalize operation '[\w.]+'|operations cannot be legalized"
        r"|[Ii]llegal (?:op|operations? still remain)",
        "not-legalized",
        "The converter has no pattern for an op, or its pattern declined these operands, and it does not say which.",
        "Give tx.legalize the model or the MLIR. It lists every op that it cannot convert, with the reason.",
    ),
    (
        r"neither a custom op nor a flex op|not supported by the native TFLite runtime",
        "not-legalized",
        "TFLite has no builtin for a TensorFlow op. Even as a Flex op it would reach TOSA only as tosa.custom.",
        "Give tx.legalize the TensorFlow model, which skips TFLite.",
    ),
    (
        r"wholly divisible by stride|must yield exact integer|not divisible by stride|idiv_check",
        "remainder",
        "A stride does not divide the distance that its window travels. TensorFlow ignores the rest; TOSA forbids it.",
        "Shorten the trailing pad, then slice off the cells that no window reads.",
    ),
    (
        r"cannot be dynamic|unranked tensor|must be statically shaped|requires static shape",
        "dynamic-shape",
        "TOSA 1.0 at level 8K needs static shapes, and one is unknown. It is most often the batch.",
        "Fix the inputs' shapes before converting.",
    ),
    (
        r"requires attribute '(?:acc_type|values|min_val|max_val|perms|rounding_mode)'"
        r"|expected \d operands, but found \d"
        r"|Invalid attribute `\w+` in property conversion|attribute '\w+' failed to satisfy constraint: i64 dense array"
        r"|custom op 'tosa\.\w+' (?:is unknown|expected)|must be Shape with static rank"
        r"|attribute 'axis' failed to satisfy constraint: 32-bit",
        "outdated",
        "The file and the tool are from different versions of TOSA, whose text has changed often.",
        "tx.legalize reads every spelling since 2020, and writes the one that today's tools read.",
    ),
    (
        r"min/max attributes types are incompatible",
        "attribute",
        "A clamp's limits must have the element type of its data.",
        "tx.legalize writes them in that type.",
    ),
    (
        r"expected compile time resolvable constant",
        "constant-operand",
        "A zero point, a table or the like is computed at run time, which takes the extension `dynamic`.",
        "Make it a constant, or add that extension to --tosa-attach-target, if the device has it.",
    ),
    (
        r"failed level check(?!.*(?:dynamic|unranked))",
        "level",
        "An op exceeds a limit of the target's level, such as rank 6 or a kernel of 8192 at level 8K.",
        _PASTE_IR,
    ),
    (
        r"requires (?:any of |all of )?\[[^\]\n]{1,99}\] (?:but not enabled|profiles|extensions)|illegal: requires",
        "profile",
        "An op needs a profile or an extension that the target does not have.",
        "Add it to --tosa-attach-target, if the device has it.",
    ),
    (
        r"not profile-aligned|data types did not align|element type '\w+' is not legal",
        "type",
        "An op has element types that TOSA 1.0 does not. 64-bit integers and f64 are the usual ones.",
        _PASTE_IR,
    ),
    (
        r"[Uu]nknown command line argument '-+tfl?-to-tosa|does not refer to a registered pass"
        r"|has no attribute 'tflite_to_tosa",
        "no-converter",
        "This build has no TOSA converter. It left TensorFlow's pip wheel in 2.19.",
        "Give the model to tx.legalize.",
    ),
    (
        r"Negative dimension size caused by subtracting|Computed output size would be negative",
        "window-too-large",
        "A window is larger than its input.",
        "Use a larger input or a smaller window, or pad the input.",
    ),
]


def cleaned(text: str) -> str:
    """Without what terminals, mail and Markdown add. Every line keeps its number."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    if "\x1b" in text or "[0m" in text:
        text = _COLOUR.sub("", text)
    if "```" in text or "~~~" in text:
        text = _FENCE.sub("", text)
    text = _CHATTER.sub("\n", "\n" + text)[1:]
    return _QUOTE.sub("", text) if text.startswith(">") or "\n> " in text else text


def _prefix_pattern(line: str) -> str | None:
    """A pattern for what stands before the op on a line, in which any word with a digit may be another."""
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


def looks_like_a_log(text: str) -> bool:
    return bool(_SIGNS.search(text))


def _as_generic(detail: re.Match[str]) -> str:
    name, operands, results, attrs = detail.groups()
    names = ", ".join(f"%operand{index}_{detail.start()}" for index in range(operands.count("tensor<")))
    return (
        f'%result_{detail.start()}:{results.count("tensor<")} = "{name}"({names}) {attrs} : ({operands}) -> {results}'
    )


def _runs(parser: Parser) -> Iterator[tuple[list[RawOp], SyntaxFault | None]]:
    """The ops that can be read, with those on consecutive lines together, and any fault in a line that they touch."""
    text, at, end = parser.text, 0, 0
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
            run, fault, end = [], error, text.find("\n", at) % (len(text) + 1)
            at += 1  # past the quote of its name, which could start an op too
            continue
        if run and (not follows or op.name in FUNCTIONS or run[-1].name in FUNCTIONS):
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
    """The functions and ops that a log quotes. A tool may quote an op twice, close together. The later counts."""
    parser = Parser(_TFLITE_DETAIL.sub(_as_generic, text))
    found: list[Function] = []
    places: dict[object, list[int]] = {}  # in `found`, by the ops' names and types
    for run, fault in _runs(parser):
        try:
            read = functions(parser, run) if run[0].name in FUNCTIONS else [fragment(parser, run)]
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


def explanations(text: str) -> list[Diagnostic]:
    """What the log's messages mean, or that we know none of them."""
    found = [
        Diagnostic(code, meaning, line=text.count("\n", 0, match.start()) + 1, repair=advice)
        for pattern, code, meaning, advice in _MESSAGES
        if (match := re.search(pattern, text))
    ]
    unknown = "No message in this log is one that tosa_explore recognises."
    return sorted(found, key=lambda each: each.line or 0) or [Diagnostic("unrecognised", unknown)]
