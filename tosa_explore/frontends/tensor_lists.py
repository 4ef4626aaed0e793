"""The lists of tensors that loops read and fill, followed element by element."""

from collections.abc import Callable, Sequence

from ..ir import Array, Op, Type, Value, constant, stand_in
from ..limits import MAX_UNROLLED_OPS

Items = tuple[Value | None, ...]
"""None is an element that was never set, which reads as zeros."""


class Stays(Exception):
    """Control flow cannot be written out as plain ops. The message says why."""


class TensorLists:
    """`known` gives a value's contents if they do not depend on the inputs, and `add` puts a new op in the graph."""

    def __init__(self, known: Callable[[Value], Array | None], add: Callable[[Op], Sequence[Value]]) -> None:
        self._known, self._add = known, add
        self.items: dict[Value, Items] = {}

    def _number(self, op: Op, index: int, what: str) -> int:
        data = self._known(op.inputs[index])
        if data is None:
            raise Stays(f"The {what} that {op.kind} is given depends on the data.")
        if not 0 <= data.item() <= MAX_UNROLLED_OPS:
            raise Stays(f"The {what} that {op.kind} is given is {data.item():,}.")
        return int(data.item())

    def _list(self, op: Op, items: Sequence[Value | None]) -> list[Value]:
        handle = Value(op.output.type)
        self.items[handle] = tuple(items)
        return [handle]

    def _zeros(self, op: Op, items: Items) -> Value:
        """The op's last operand is the shape of an element, which may be known only in part."""
        like, shape = next(filter(None, items), None), self._known(op.inputs[-1])
        if like and like.type.static:
            return constant(stand_in(like), like.dtype)
        if shape is None or (shape < 0).any():
            raise Stays(f"{op.kind} reads an element that was never set, and whose shape is unknown.")
        return constant(stand_in(Value(Type(tuple(shape.tolist()), op.output.dtype))), op.output.dtype)

    def _unstacked(self, op: Op) -> Sequence[Value]:
        x = op.inputs[0]
        if not x.type.static or not x.rank or x.shape[0] > MAX_UNROLLED_OPS:
            raise Stays(f"It runs over the first axis of a {x.type} tensor.")
        parts = [Value(Type(x.shape[1:], x.dtype)) for _ in range(x.shape[0])]
        return self._add(op.derived("tf.Unpack", [x], parts, {"axis": 0})) if parts else []

    def _stacked(self, op: Op, items: Items) -> Sequence[Value]:
        if not items:
            raise Stays("Its result is empty, and every dimension of a TOSA tensor must be at least 1.")
        parts = [item or self._zeros(op, items) for item in items]
        return self._add(op.derived("tf.Pack", parts, [Value(Type(None, op.output.dtype))], {"axis": 0}))

    def _at_a_place(self, op: Op, items: Items) -> Sequence[Value]:
        place = self._number(op, 1, "index")
        if op.attrs.get("resize_if_index_out_of_bounds"):
            items += (None,) * (place + 1 - len(items))
        if place >= len(items):
            raise Stays(f"{op.kind} asks for element {place} of {len(items)}, so TensorFlow would raise an error.")
        if op.kind == "TensorListGetItem":
            return [items[place] or self._zeros(op, items)]
        return self._list(op, (*items[:place], op.inputs[2], *items[place + 1 :]))

    def results(self, op: Op) -> Sequence[Value]:
        items = self.items.get(op.inputs[0]) if op.inputs else None
        match op.kind, items:
            case "EmptyTensorList", _:
                return self._list(op, ())
            case "TensorListReserve", _:
                return self._list(op, (None,) * self._number(op, 1, "length"))
            case "TensorListFromTensor", _:
                return self._list(op, self._unstacked(op))
            case (("TensorListGetItem" | "TensorListSetItem"), tuple()):
                return self._at_a_place(op, items or ())
            case "TensorListPushBack", tuple(known):
                return self._list(op, (*known, op.inputs[1]))
            case "TensorListResize", tuple(known):
                length = self._number(op, 1, "length")
                return self._list(op, (*known, *[None] * length)[:length])
            case "TensorListLength", tuple(known):
                return [constant(len(known), "i32")]
            case "TensorListStack", tuple(known):
                return self._stacked(op, known)
        raise Stays(f"It uses {op.kind} on a list of tensors or a dataset, which is not supported.")
