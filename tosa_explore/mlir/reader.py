"""Turns parsed MLIR into graphs: islands are flattened, calls inlined, and constants become values with data."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..dialects import ROWS, Trait, has, tosa_row, with_inner_ops
from ..dialects.tfl.row import ABSENT
from ..dialects.tosa.mistyped import mistyped
from ..dialects.tosa.row import TosaRow
from ..dialects.tosa.signatures import ELEMENT_TYPES
from ..ir import Diagnostic, Graph, Op, Type, Value, constant
from ..limits import MAX_NESTING, MAX_OPS
from . import spelling
from .dense import Dense, from_bytes
from .syntax import FUNCTIONS, UNREADABLE, Block, Parser, RawOp, all_ops
from .variables import DECLARATION, Variables, is_on_a_variable

CONSTANTS = (
    "tosa.const",
    "tosa.const_shape",
    "tf.Const",
    "spirv.Constant",
    "arith.constant",
    "std.constant",
    "constant",
    "tfl.pseudo_const",
    "tfl.pseudo_qconst",
)
_RETURNS = (
    "return",
    "func.return",
    "std.return",
    "spirv.ARM.GraphOutputs",
    "tf.Yield",
    "tfl.yield",
    "tf_executor.fetch",
    "tf_executor.yield",
    "util.return",
)
_TOSA_YIELD = ("tosa.yield",)
_CALLS = ("call", "func.call", "std.call", "tf.PartitionedCall", "tf.StatefulPartitionedCall")
_FUNCTIONS_RUN = ("cond", "body", "then_branch", "else_branch")
_NONE = Type((), "none")
_CONTROL = Value(Type((), "!tf_executor.control"))
_LOCATION_PART = re.compile(r'#[\w$.-]+|"((?:[^"\\]|\\.)*)"(:\d)?')
_NAME_KEYS = ("tosa_explore.name", "tf_saved_model.index_path", "tf._user_specified_name", "ml_program.identifier")
_Scope = MutableMapping[str, Value]


@dataclass(frozen=True)
class Function:
    name: str
    graph: Graph
    diagnostics: tuple[Diagnostic, ...]
    line: int
    fragment: bool = False
    """Ops with no function around them, whose operands come from code that is not shown."""


def _printable(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _plain(value: Any) -> Any:
    """An attribute as a hashable value. Small tensors, which SPIR-V uses for lists, become tuples."""
    if isinstance(value, Dense):
        small = value.data is not None and value.data.size <= 64
        return tuple(value.data.ravel().tolist()) if small and value.data is not None else f"tensor<{value.type}>"
    if isinstance(value, dict):
        return tuple((key, _plain(item)) for key, item in value.items())
    return tuple(map(_plain, value)) if isinstance(value, tuple | list) else value


def _read_from_outside(region: Graph) -> list[Value]:
    own = {*region.inputs, *region.producers()}
    read = [*(value for op in region.ops for value in op.inputs), *region.outputs]
    return [value for value in read if value.data is None and value not in own]


class _Builder:
    def __init__(self, parser: Parser, functions: Mapping[str, RawOp], fragment: bool) -> None:
        self.parser, self.functions, self.fragment = parser, functions, fragment
        self.ops: list[Op] = []
        self.free: list[Value] = []
        self.findings: list[Diagnostic] = []
        self.old_lines: list[int] = []
        self.variables = Variables(parser.text)
        self._gap_names: set[str] = set()
        """What the lines that could not be read define."""
        self._has_blind_gap = False
        """Whether such a line, as "..." does, may stand for any definition."""
        self._misdeclared: dict[Value, Op] = {}
        """The constants whose contents contradict their declared type, each with the op as it is declared."""
        self._odd_constants: dict[Value, int] = {}
        """Those of a type that TOSA does not have, with their lines."""
        self._disputed: set[Value] = set()
        """The values that an op reads as another type."""
        self._visited = 0
        self._callers: list[RawOp] = []
        """The functions that are being inlined, outermost first."""

    def layer(self, location: str, depth: int = 0) -> str:
        """The first name in a location that is neither a file nor TensorFlow's "OpType:" tag."""
        for part in _LOCATION_PART.finditer(location[:2000]):
            if part[1] is None:
                name = self.layer(self.parser.locations.get(part[0], ""), depth + 1) if depth < 4 else ""
            else:
                name = (
                    "" if part[2] or part[1].endswith(":") else _printable(Parser(part[0]).string()).partition("@")[0]
                )
            if name:
                return name
        return ""

    def _operand(self, raw: RawOp, index: int, values: _Scope) -> Value:
        name, stated = raw.operands[index], raw.operand_types[index : index + 1]
        if name not in values:
            if stated == [_NONE]:
                return ABSENT
            values[name] = Value(stated[0] if stated else Type(None, "none"), name[1:])
            self.free.append(values[name])
            if not (self.fragment or self._has_blind_gap or name in self._gap_names):
                self.findings.append(
                    Diagnostic("undefined-value", f"{name} is read before anything defines it.", line=raw.line)
                )
        elif (
            stated
            and stated[0] != values[name].type
            and values[name] not in (_CONTROL, ABSENT)
            and not raw.name.startswith("tf_exec")
        ):
            text = f"{name} is {values[name].type}, but {raw.name} reads it as {stated[0]}."
            self._disputed.add(values[name])
            self.findings.append(Diagnostic("type-conflict", text, line=raw.line))
        return values[name]

    def _gap(self, raw: RawOp) -> None:
        text = f"This line cannot be read, so only the rest is checked. At {raw.attrs['why']}"
        self.findings.append(Diagnostic("unreadable", text, line=raw.line))
        self._gap_names.update(name for names in raw.results for name in names)
        if not raw.results:
            self._has_blind_gap = True

    def block(self, block: Block, values: _Scope, depth: int = 0, ends: Sequence[str] = _RETURNS) -> list[Value] | None:
        """Add a block's ops, and return what it returns, if it does."""
        defined = {name for name, _, _ in block.arguments}
        for raw in block.ops:
            self._visited += 1
            if self._visited > MAX_OPS:
                self.parser.fail(f"calls expand to more than {MAX_OPS:,} ops", raw.at)
            if depth > MAX_NESTING:
                self.parser.fail(f"calls nest deeper than the limit of {MAX_NESTING}", raw.at)
            if raw.name == UNREADABLE:
                self._gap(raw)
                continue
            operands = [self._operand(raw, index, values) for index in range(len(raw.operands))]
            operands = [value for value in operands if value is not _CONTROL]
            if raw.name in ends or (self.fragment and raw.name in _TOSA_YIELD):
                return operands
            results = self._results(raw, operands, values, depth)
            for names, value in zip(raw.results, [*results, *[_CONTROL] * len(raw.results)]):
                if names[-1] in defined:
                    self.findings.append(Diagnostic("redefined-value", f"{names[-1]} is defined twice.", line=raw.line))
                defined.add(names[-1])
                values.update(dict.fromkeys(names, value))
        return None

    def _results(self, raw: RawOp, operands: list[Value], values: _Scope, depth: int) -> list[Value]:
        if raw.name in ("tf_executor.graph", "tf_executor.island") and raw.regions:
            inner = raw.regions[0].ops
            if len(inner) == 1 and not inner[0].results and inner[0].name not in _RETURNS:  # an island that `wraps`
                names = [[f"%wrapped {index}"] for index in range(len(inner[0].result_types))]
                self.block(Block(ops=[replace(inner[0], results=names)]), values, depth)
                return [values[name] for [name] in names]
            return self.block(raw.regions[0], values, depth + 1) or []
        callee = self.functions.get(str(raw.attrs.get("callee") or raw.attrs.get("f")))
        if raw.name in _CALLS and callee and len(callee.regions[0].arguments) == len(operands):
            arguments = {name: value for (name, _, _), value in zip(callee.regions[0].arguments, operands)}
            if callee in self._callers:
                self.parser.fail(f"@{callee.attrs['sym_name']} is recursive, so its calls cannot be inlined", raw.at)
            self._callers.append(callee)
            results = self.block(callee.regions[0], arguments, depth + 1) or []
            self._callers.pop()
            return results
        if raw.name == "tf.NoOp":
            return []
        if raw.result_types == [_NONE] and not operands:
            return [ABSENT]
        if is_on_a_variable(raw):
            raw = self._on_a_variable(raw)
        elif spelling.is_old(raw, self.parser.text):
            self.old_lines.append(raw.line)
        self._check_quantization(raw)
        layer = self.layer(raw.location)
        name = layer or (raw.results[0][-1][1:] if raw.results and " " not in raw.results[0][-1] else "")
        outputs = [Value(type_, name) for type_ in raw.result_types if type_ != _CONTROL.type]
        if raw.name == "tf.Placeholder" and outputs:
            self.free.append(Value(outputs[0].type, name or f"input_{len(self.free)}"))
            return self.free[-1:]
        if len(outputs) == 1 and (value := self._constant(raw, outputs[0])):
            if raw.name == "tosa.const" and value.dtype not in ELEMENT_TYPES:
                self._odd_constants[value] = raw.line
            return [value]
        attrs = {key: _plain(value) for key, value in raw.attrs.items() if not key.startswith("_") and key != "device"}
        if raw.name in (*CONSTANTS, "spirv.ARM.GraphConstant") and len(outputs) == 1:
            self.ops.append(Op("tosa.const", (), tuple(outputs), {}, layer, raw.line, from_text=True))  # it is elided
        else:
            op = Op(_printable(raw.name), tuple(operands), tuple(outputs), attrs, layer, raw.line, from_text=True)
            if has(op, Trait.LOOP | Trait.BRANCH):
                op = self._with_regions(op, raw, values, depth)
            elif raw.regions and op.dialect == "tosa":
                self.findings.append(Diagnostic("region-mismatch", f"{op.name} takes no region.", line=raw.line))
            self.ops.append(self._with_number_types(op, raw))
        return outputs

    def _on_a_variable(self, raw: RawOp) -> RawOp:
        self.findings += self.variables.findings(raw)
        if self.variables.is_old(raw):
            self.old_lines.append(raw.line)
        return self.variables.normalized(raw)

    def _with_number_types(self, op: Op, raw: RawOp) -> Op:
        """Marks the attributes that should have the type of the op's data, and have another."""
        row = tosa_row(op)
        for key in row.typed_like_data if row and op.inputs else ():
            written = spelling.number_type(raw, key, self.parser.text)
            if written and written.removeprefix("u") != op.inputs[0].dtype.removeprefix("u"):
                op = replace(op, attrs={**op.attrs, key: mistyped(op.attrs[key], written)})
        return op

    def _region(self, block: Block, values: _Scope, depth: int, owner: Op) -> Graph:
        arguments = {name: Value(type_) for name, type_, _ in block.arguments}
        outer, self.ops, free = self.ops, [], len(self.free)
        is_tosa = owner.dialect == "tosa"
        results = self.block(block, ChainMap(dict(arguments), values), depth + 1, _TOSA_YIELD if is_tosa else _RETURNS)
        values.update((f"%{value.name}", value) for value in self.free[free:])
        ops, self.ops = tuple(self.ops), outer
        if is_tosa and results is None and not _ends_in_a_gap(block):
            text = f"A region of {owner.name} does not end in tosa.yield."
            self.findings.append(Diagnostic("no-return", text, line=owner.line))
        if is_tosa and (name := spelling.read_from_outside(block)):
            text = f"A region of {owner.name} reads {name} from outside. Today's tosa-opt rejects that when strict."
            repair = "tx.legalize passes it in."
            self.findings.append(Diagnostic("old-spelling", text, line=owner.line, repair=repair, severity="note"))
        return Graph(tuple(arguments.values()), ops, tuple(results or ()))

    def _with_regions(self, op: Op, raw: RawOp, values: _Scope, depth: int) -> Op:
        """They stand in the op, or are functions that it names. What they read from outside becomes an operand."""
        passed = op.inputs[len(op.inputs) - len(raw.region_arguments) :]
        arguments = [(name, value.type, dict[str, Any]()) for name, value in zip(raw.region_arguments, passed)]
        named = (self.functions.get(str(raw.attrs.get(key))) for key in _FUNCTIONS_RUN)
        blocks = [Block(block.arguments or arguments, block.ops) for block in raw.regions]
        regions = [self._region(block, values, depth, op) for block in blocks]
        regions += [self._region(function.regions[0], {}, depth, op) for function in named if function]
        outside = tuple(dict.fromkeys(value for region in regions for value in _read_from_outside(region)))
        regions = [replace(each, inputs=each.inputs + outside) for each in regions]
        outputs = op.outputs
        if has(op, Trait.LOOP):  # its body hands them back
            regions[1:] = [replace(body, outputs=body.outputs + outside) for body in regions[1:]]
            outputs += tuple(Value(value.type) for value in outside)
        return replace(op, inputs=op.inputs + outside, outputs=outputs, regions=tuple(regions))

    def _check_quantization(self, raw: RawOp) -> None:
        """Quantized types are read as their storage, so an op that changes what a code means would pass unseen."""
        row = ROWS.get(raw.name)
        if not isinstance(row, TosaRow) or not (Trait.MOVES in row.traits or (row.window and row.window.kind == "max")):
            return
        data = raw.operand_types if row.takes_a_list else raw.operand_types[:1]
        grids = [*dict.fromkeys(type_.quantization for type_ in (*data, *raw.result_types) if type_.quantization)]
        if len(grids) > 1 and not any(each.per_channel for each in grids):
            first, second = grids[:2]
            text = f"{raw.name} leaves each code as it is, but one of its types has {first} and another {second}."
            self.findings.append(Diagnostic("type-conflict", f"{text} That takes a rescale.", line=raw.line))

    def _constant(self, raw: RawOp, result: Value) -> Value | None:
        dense = raw.attrs.get("values", raw.attrs.get("value"))
        if raw.name == "spirv.EXT.ConstantCompositeReplicate" and result.type.static and isinstance(dense, tuple):
            try:
                return constant(np.broadcast_to(constant(dense[0], result.dtype).data, result.shape), result.dtype)  # type: ignore[arg-type]
            except (ValueError, TypeError, IndexError, KeyError, OverflowError):
                return None
        if raw.name not in CONSTANTS or not isinstance(dense, Dense):
            return None
        data = dense.data
        if dense.resource in self.parser.resources:
            try:  # a resource starts with its alignment, in four bytes
                data = from_bytes(memoryview(bytes.fromhex(self.parser.resources[dense.resource][2:]))[4:], dense.type)
            except (ValueError, KeyError, OverflowError) as error:
                self.parser.fail(f"cannot read the resource {dense.resource}: {error}", raw.at)
        if data is None:
            return None
        if not result.type.admits(dense.type.dims) or dense.type.dtype.lstrip("u") != result.dtype.lstrip("u"):
            held = constant(data, dense.type.dtype, result.name)
            self._misdeclared[held] = Op("tosa.const", (held,), (result,), line=raw.line, from_text=True)
            return held
        return constant(data, result.dtype, result.name, result.type.quantization)

    def diagnostics(self) -> Iterator[Diagnostic]:
        for held, op in self._misdeclared.items():
            text = f"This constant holds {held.type}, but is declared as {op.output.type}."
            repair = f"Declare the result as tensor<{held.type}>."
            if held in self._disputed:
                repair = f"Give it contents of the type that its users read, or change them to tensor<{held.type}>."
            yield Diagnostic.at(op, "type-conflict", text, repair=repair)
        yield from self.findings
        if self.old_lines:
            more = f", and on {len(self.old_lines) - 1} more," if len(self.old_lines) > 1 else ""
            text = f"The TOSA on this line{more} is spelled as older tools wrote it. Today's tosa-opt rejects that."
            repair = "tx.legalize writes today's spelling."
            yield Diagnostic("old-spelling", text, line=self.old_lines[0], repair=repair, severity="note")

    def keep_odd_constants(self, outputs: Sequence[Value]) -> None:
        """A constant is checked with the ops that read it. One that nothing reads needs an op of its own for that."""
        if self._odd_constants:
            ops = list(with_inner_ops(self.ops))
            yielded = (value for op in ops for region in op.regions for value in region.outputs)
            read = {*outputs, *yielded, *(value for op in ops for value in op.inputs)}
            idle = ((value, line) for value, line in self._odd_constants.items() if value not in read)
            self.ops += [Op("tosa.const", (), (Value(value.type),), line=line, from_text=True) for value, line in idle]

    def unread(self) -> list[Value]:
        read = {value for op in self.ops for value in op.inputs}
        computing = [op for op in self.ops if op.name not in ("tosa.const", DECLARATION)]
        return [value for op in computing for value in op.outputs if value not in read]


def _names(raw: RawOp, side: str, fallbacks: Sequence[str]) -> list[str]:
    """What the tool that wrote the function calls its arguments or results."""
    entry, attrs = raw.attrs.get("tf.entry_function"), raw.attrs.get(f"{side}_attrs")
    listed = str(entry.get("inputs" if side == "arg" else "outputs", "")).split(",") if isinstance(entry, dict) else []
    names: dict[str, None] = {}
    for index, fallback in enumerate(fallbacks):
        own = attrs[index] if isinstance(attrs, tuple) and index < len(attrs) and isinstance(attrs[index], dict) else {}
        found = [own[key][0] if isinstance(own[key], tuple) else own[key] for key in _NAME_KEYS if own.get(key)]
        name = _printable(str(next(filter(None, [*found, *listed[index : index + 1]]), fallback)))
        while name in names:
            name = f"{name}_{index}"
        names[name] = None
    return list(names)


def _ends_in_a_gap(block: Block) -> bool:
    return bool(block.ops) and block.ops[-1].name == UNREADABLE


def _function(
    parser: Parser, raw: RawOp, functions: Mapping[str, RawOp], variables: Variables, preamble: list[RawOp]
) -> Function:
    """`preamble` is what stands outside every function, and is checked with this one."""
    builder, body = _Builder(parser, functions, fragment=False), raw.regions[0]
    builder.variables = variables
    builder.block(Block(ops=preamble), {})
    labels = _names(raw, "arg", [name[1:] for name, _, _ in body.arguments])
    arguments = {name: Value(type_, label) for (name, type_, _), label in zip(body.arguments, labels)}
    outputs = builder.block(body, dict(arguments))
    if outputs is None and not _ends_in_a_gap(body):
        text = "The function does not end in a return. It is cut short, or it branches."
        builder.findings.append(Diagnostic("no-return", text, line=raw.line))
    declared = raw.attrs.get("function_type")
    if outputs and isinstance(declared, dict) and isinstance(types := declared.get("results"), list):
        agree = [type_.dtype == value.dtype and type_.admits(value.type.dims) for type_, value in zip(types, outputs)]
        if len(types) != len(outputs) or not all(agree):
            stated, given = (", ".join(map(str, side)) for side in (types, [value.type for value in outputs]))
            text = f"The function is declared to return ({stated}), but it returns ({given})."
            builder.findings.append(Diagnostic("type-conflict", text, line=raw.line))
    if raw.name in ("func", "builtin.func") and any(op.dialect == "tosa" for op in builder.ops):
        builder.old_lines.insert(0, raw.line)
    outputs = outputs or builder.unread()
    builder.keep_odd_constants(outputs)
    names = _names(raw, "res", [f"output_{index}" for index in range(len(outputs))])
    graph = Graph((*arguments.values(), *builder.free), tuple(builder.ops), tuple(outputs), tuple(names))
    return Function(_printable(str(raw.attrs.get("sym_name", "main"))), graph, tuple(builder.diagnostics()), raw.line)


def fragment(parser: Parser, ops: list[RawOp]) -> Function:
    builder = _Builder(parser, {}, fragment=True)
    outputs = builder.block(Block(ops=ops), {}) or builder.unread()
    names = tuple(f"output_{index}" for index in range(len(outputs)))
    graph = Graph(tuple(builder.free), tuple(builder.ops), tuple(outputs), names)
    return Function(f"line {ops[0].line}", graph, tuple(builder.diagnostics()), ops[0].line, fragment=True)


def _outside_functions(ops: Sequence[RawOp]) -> Iterator[RawOp]:
    for op in ops:
        if op.name.endswith("module") and op.regions:
            yield from _outside_functions(op.regions[0].ops)
        else:
            yield op


def functions(parser: Parser, ops: Sequence[RawOp]) -> list[Function]:
    """Each function that no other calls, and the ops that stand outside any as a fragment."""
    everything = list(all_ops(ops))
    defined = [op for op in everything if op.name in FUNCTIONS and op.regions]
    by_name = {str(op.attrs.get("sym_name")): op for op in defined}
    called = {str(op.attrs.get("callee") or op.attrs.get("f")) for op in everything if op.name in _CALLS}
    called |= {str(op.attrs[key]) for op in everything for key in _FUNCTIONS_RUN if key in op.attrs}
    roots = [op for op in defined if str(op.attrs.get("sym_name")) not in called] or defined
    variables = Variables(parser.text, everything)
    preamble = [op for op in _outside_functions(ops) if op.name in (DECLARATION, UNREADABLE)] if roots else []
    found = [_function(parser, op, by_name, variables, preamble if op is roots[0] else []) for op in roots]
    loose = [
        op
        for op in ops
        if op.name not in FUNCTIONS and not any(inner.name in FUNCTIONS and inner.regions for inner in all_ops([op]))
    ]
    loose = [
        inner for op in loose for inner in (op.regions[0].ops if op.name.endswith("module") and op.regions else [op])
    ]
    loose = [op for op in loose if op.name not in FUNCTIONS and not op.name.endswith("module")]
    if roots:
        loose = [op for op in loose if op.name not in (DECLARATION, UNREADABLE)]
    return [*found, fragment(parser, loose)] if loose else found


def read(text: str) -> list[Function]:
    """Every function in the text. Sections between `// -----` lines are modules of their own."""
    found: list[Function] = []
    lines = 0
    for section in re.split(r"^(?=// -----)", text, flags=re.MULTILINE) if "// -----" in text else [text]:
        parser = Parser(section, first_line=lines + 1)
        found += functions(parser, parser.top_level())
        lines += section.count("\n")
    return found
