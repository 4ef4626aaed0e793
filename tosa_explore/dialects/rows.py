"""What a row says about an op, in any dialect."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, Flag, auto
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from ..ir import Op, Value, dtypes
from . import ranges
from .windows import WindowForm

Fact = TypeVar("Fact")


class Error(Enum):
    """How far two correct implementations of an op may differ on floats. `comparison/bounds.py` has the formulas."""

    UNKNOWN = auto()
    """No bound is known, so no difference is excused."""
    SELECTED = auto()
    """Each element of the result is one of the operands' elements."""
    EXACT = auto()
    """Nothing is rounded, or the result is made of integers or booleans."""
    ONE_ROUNDING = auto()
    """One sum of two terms, or one product. IEEE 754 leaves no room to round it in another way."""
    TWO_ROUNDINGS = auto()
    """Two such sums or products in a row."""
    QUOTIENT = auto()
    SUM = auto()
    """A sum of many terms, in any order. The row's `terms` counts them."""
    PRODUCT = auto()
    """A product of many factors, in any order."""
    FUNCTION = auto()
    """A function such as exp, which libraries approximate to within a few roundings of the result."""
    ELU = auto()
    ERFC = auto()
    LOGISTIC = auto()
    """TFLite's sigmoid, which is plain exp(x) below -9."""
    SOFTMAX = auto()
    LOG_SOFTMAX = auto()
    GATED = auto()
    """Its operand times a gate from 0 to 1, which is right only to a few roundings of 1."""
    NORMALIZED = auto()
    """Its operand divided by the length of its last axis, taken as a vector."""
    RECURRENT = auto()
    BATCH_NORM = auto()
    LOCAL_NORM = auto()
    """Its operand times a power of a sum of squares."""
    ANGLE = auto()
    """The angle of a complex number, which an error in that number turns the more, the smaller the number is."""
    BILINEAR = auto()
    BICUBIC = auto()
    FOURIER = auto()
    """Each element of a result sums the transformed axes of every float operand, with weights from -1 to 1."""


class LastBit(Enum):
    """What becomes of an error in the last bit of a float operand. The legalizer prevents those that would grow."""

    MAGNIFIED = auto()
    """It can change the result by a whole unit, as it does in a floor or a comparison."""
    PASSED_ON = auto()
    """The result is exact if the operands are."""
    CORRECTED = auto()
    """It is passed on, and the op's rule is exact when its result must be. A sum is so if no order of it rounds."""
    BLURRED = auto()
    """It is lost in the op's own error, because no two implementations of the op round alike."""


class Trait(Flag):
    """What else is true of an op. Most traits allow something, so an op that lacks one loses only that."""

    NONE = 0
    MOVES = auto()
    """It only copies elements to other places, so it means the same on any type of the same width."""
    ELEMENTWISE = auto()
    """It is a TOSA op that treats every element alike, wherever it stands."""
    ALONG_AN_AXIS = auto()
    """It is a TOSA op that works along its `axis`, keeps the rank, and treats the other axes alike."""
    INVERTIBLE = auto()
    """Its operand can be had back from its result."""
    KEEPS_LAYOUT = auto()
    """It changes nothing but axes of size 1."""
    RESHAPES = auto()
    """It keeps its operand's elements in their order, so nothing is copied."""
    IDENTITY = auto()
    """Its result is its operand."""
    CASTS = auto()
    """It gives its operand's numbers in another type."""
    CHECKS_INDICES = auto()
    """An index that is out of range is an error, unless its `bad_indices_policy` says otherwise."""
    TESTS_FOR_ZERO = auto()
    """It has a result of its own for a `singular` operand that is exactly 0."""
    REPEATS = auto()
    """Its result repeats a few numbers, and can be far larger than the op."""
    READS_SHAPE = auto()
    """It reads only the shape of its operand."""
    COMPARES = auto()
    MATRIX_PRODUCT = auto()
    """It sums products of its first two operands, and has no window."""
    ADDS = auto()
    """It adds its operands or subtracts them, so a tiny operand need not give a tiny result."""
    SUBTRACTS = auto()
    """Its result is the difference of its operands."""
    SCALES = auto()
    """It multiplies, divides or negates."""
    AVERAGES = auto()
    """It divides a sum over some axes by the number of terms, and the sum can overflow."""
    SATURATES = auto()
    """Clamping its integer operands to 32 bits gives the same as clamping its result."""
    WRAPS = auto()
    """The low 32 bits of its integer result depend only on the low 32 bits of its operands."""
    EITHER_ZERO = auto()
    """Whether it gives 0 or -0 depends on the kernel."""
    WIDENED = auto()
    """TensorFlow's f16 and bf16 kernels for it round as they go, or are missing, so its reference runs in f32."""
    ALWAYS_F32 = auto()
    """TensorFlow computes it in f32 even when it is given f64."""
    LOOP = auto()
    """It runs its second region on its operands for as long as its first gives true."""
    BRANCH = auto()
    """Its first operand chooses the region that runs on the rest. True chooses the first."""
    BY_INDEX = auto()
    """It is a branch that is given the index of a region, and not a condition."""
    ASSERTS = auto()
    """It raises an error unless its first operand is true. The others only make up the message."""
    CONSTANT = auto()
    """It is a constant that is not held as a value: a string, or one whose contents are elided from the text."""
    OLD_CONTROL_FLOW = auto()
    """It is one of the ops of which TensorFlow 1 made a loop or a conditional."""
    OLD_LOOP = auto()
    """Each loop of TensorFlow 1 has exactly one op of this kind."""
    DATA_DEPENDENT_SIZE = auto()
    """How many elements it finds depends on the values of its operands."""
    STATE = auto()
    """It keeps something from one run to the next. TensorFlow says so of its own ops, too."""
    VARIABLE = auto()
    """It gives the value of a variable."""
    OPAQUE = auto()
    """It gives a string or a handle, for other ops to read."""


class Reads(Enum):
    """Which elements of its operands go into one element of its result. Windows and moves say so in their own ways."""

    EVERYTHING = auto()
    """Nothing finer is known."""
    SAME_PLACE = auto()
    """The one at its own place in each operand, once they are broadcast as in NumPy."""
    SAME_PLACE_OF_FIRST = auto()
    """The one at its own place in the first operand."""
    LAST_AXIS = auto()
    """A row of the first operand, along its last axis."""
    REDUCED_AXES = auto()
    """All along the axes that its `axis` or its second operand names."""
    EQUATION = auto()
    """What its equation sums over, as in an einsum."""
    NEARBY_CELLS = auto()
    """The cells of an image that lie around its position, as in a resize."""


@dataclass(frozen=True)
class Row:
    """The facts about one op. The first four keep wrong results out, so they have no default."""

    pure: bool
    """Whether it only maps numbers to numbers. Only then is it ever run, folded, or dropped when nothing reads it."""
    error: Error
    last_bit: LastBit | Callable[[Op], LastBit]
    values: ranges.Formula
    """The least and the greatest number that it can give. That shows whether it can grow an integer past 32 bits."""
    traits: Trait = Trait.NONE
    window: WindowForm | None = None
    reads: Reads | Callable[[Op], Reads] = Reads.EVERYTHING
    terms: Callable[[Op], int] | None = None
    """For a sum, how many terms go into each element of the result."""
    index_operand: int | None = None
    """Which operand holds indices, and not data."""
    bias_operand: int | None = None
    """Which operand is a bias, with one number for each channel of the result."""
    singular: Callable[[Op], tuple[Value, ...]] = lambda op: ()
    """The operands at whose zero the result jumps, to an infinity or to NaN."""
    kernel_fault: str = ""
    """Why TensorFlow's stock CPU kernel is never a sound reference for it."""

    def __post_init__(self) -> None:
        if (self.error is Error.SUM) != (self.terms is not None):
            raise TypeError("A row has `terms` if its error is that of a sum, and only then.")


NO_ROW = Row(False, Error.UNKNOWN, LastBit.PASSED_ON, ranges.anything)
"""All that may be assumed of an op that has no row."""


def magnified_unless_float(cast: Op) -> LastBit:
    to_float = all(dtypes.is_float(value.dtype) for value in cast.outputs)
    return LastBit.PASSED_ON if to_float else LastBit.MAGNIFIED


def cached_per_op(work_out: Callable[[Op], Fact]) -> Callable[[Op], Fact]:
    """Remember a fact for as long as its op lives. The fact must not refer to the op."""
    known: WeakKeyDictionary[Op, Fact] = WeakKeyDictionary()

    @wraps(work_out)
    def look_up(op: Op) -> Fact:
        if op not in known:
            known[op] = work_out(op)
        return known[op]

    return look_up
