"""Rules that remove the reshapes and transposes that other rules leave behind."""

from ...dialects import Trait, data_operands, names_with
from ...ir import Op, Value
from ..builder import Builder, ints
from ..rule import rule


@rule("tosa.reshape", "housekeeping")
def merge_reshapes(op: Op, b: Builder) -> Value | None:
    """Of two reshapes in a row only the last shape matters."""
    first = b.source(op.inputs[0], "tosa.reshape")
    if not first:
        return None
    b.say(f"{first.inputs[0].type} goes straight to {op.output.type}, not through {first.output.type}.")
    return b.reshape(first.inputs[0], op.output.shape)


@rule("tosa.transpose", "housekeeping")
def merge_transposes(op: Op, b: Builder) -> Value | None:
    """Two transposes in a row are one, or none if they undo each other."""
    first = b.source(op.inputs[0], "tosa.transpose")
    if not first:
        return None
    perms = [first.attrs["perms"][axis] for axis in op.attrs["perms"]]
    outcome = "cancel" if perms == sorted(perms) else f"are {perms}"
    b.say(f"{list(first.attrs['perms'])} and then {list(op.attrs['perms'])} {outcome}.")
    return b.transpose(first.inputs[0], perms)


@rule([*names_with(Trait.ELEMENTWISE, "tosa"), "tosa.concat", "tosa.pad"], "housekeeping")
def sink_transpose(op: Op, b: Builder) -> Value | None:
    """An op that treats all axes alike can run before a transpose as well as after it. Moving the transpose down lets
    it meet the one that undoes it."""
    data = data_operands(op)
    sources = {x: b.source(x, "tosa.transpose") for x in data if x.data is None}
    orders = {source.attrs["perms"] if source else None for source in sources.values()}
    if len(orders) != 1 or (perms := orders.pop()) is None:
        return None
    undo = [perms.index(axis) for axis in range(len(perms))]
    inputs = [source.inputs[0] if (source := sources.get(x)) else b.transpose(x, undo) for x in data]
    b.say(f"The transpose {list(perms)} moves below this {op.kind}.")
    if op.kind == "pad":
        pads = ints(op.inputs[1], "padding")
        return b.transpose(b.pad(inputs[0], [pads[2 * a + side] for a in undo for side in (0, 1)], op.inputs[2]), perms)
    attrs = {"axis": perms[op.attrs["axis"]]} if op.kind == "concat" else {}
    shape = tuple(op.output.shape[axis] for axis in undo)
    return b.transpose(b.like(op, (*inputs, *op.inputs[len(data) :]), shape, "", **attrs), perms)


@rule("tosa.transpose tosa.reshape tosa.identity", "housekeeping")
def drop_idle_movement(op: Op, b: Builder) -> Value | None:
    """A constant is rearranged once, now. A transpose that moves only axes of size 1 is a reshape, and a reshape to
    the same shape is nothing."""
    x = op.inputs[0]
    if op.kind != "transpose":
        return b.reshape(x, op.output.shape) if x.data is not None or x.shape == op.output.shape else None
    if x.data is not None:
        return b.transpose(x, op.attrs["perms"])
    moved = [axis for axis in op.attrs["perms"] if x.shape[axis] > 1]
    return b.reshape(x, op.output.shape) if moved == sorted(moved) else None
