"""The messages of MLIR's TOSA verifier, which every tool built on MLIR runs, and of Arm's reference model."""

from ..tools import ANY_VALIDATOR, REFERENCE_MODEL
from .row import FIX_SHAPES, RESPELL, Known, Weight

_PASTE_IR = "Give tx.verify the whole file, and it shows the numbers."
_OLDER_FILE = "The file is from an older version of TOSA than the tool, and TOSA's text has changed often."
_OLDER_TOOL = "The tool is from an older version of TOSA than the file."
_NEWER_TOOL = "Use a tool that has TOSA 1.0, such as one built on LLVM 21 or later."
_GAINED_OPERANDS = r"'tosa\.(?:\w*conv\dd|avg_pool2d|negate|matmul|mul|reshape|tile|slice|pad|rescale|resize)"
_ENABLE = "Add it to --tosa-attach-target, if the device has it."


def _rule(code: str, pattern: str, cause: str, advice: str = _PASTE_IR, nearby: str = "") -> Known:
    """The message is about a TOSA op or its function. Some name no op."""
    cause = f"The tool rejects {{op}}. {cause}"
    return Known(ANY_VALIDATOR, pattern, code, cause, advice, about=r"tosa\.|func\.|builtin\.module|$", nearby=nearby)


_VERSIONS = (
    _rule(
        "tool-version",
        r"requires attribute '(?:value|new_shape|min_int|max_int|min_fp|max_fp|multiples|input_zp|out_shape|start)'"
        r"|custom op 'tosa\.const_shape' is unknown|conv\dd' op expected 3 operands, but found 5"
        r"|'tosa\.(?:avg_pool2d|negate|reshape|slice|tile|rescale|resize)' op requires a single operand"
        r"|'tosa\.(?:mul|matmul)' op expected 2 operands, but found [34]"
        r"|dialect 'tosa' provides no (?:attribute|type) parsing"
        r"|unknown +(?:type|attribute) `(?:shape|nan_mode|rounding_mode|resize_mode)` in dialect `tosa`",
        _OLDER_TOOL,
        _NEWER_TOOL,
    ),
    _rule(
        "outdated",
        r"requires attribute '(?:acc_type|values|min_val|max_val|perms|rounding_mode|\w+put_unsigned|operator_name)'"
        rf"|{_GAINED_OPERANDS}' op expected [2-5] operands, but found [1-3]|'tosa\.transpose' op requires a single"
        rf"|{_GAINED_OPERANDS}' (?:[1-3] operands present|number of operands and types do not match)"
        r"|Invalid attribute `\w+` in property conversion|cannot be parsed from attr-dict"
        r"|must be (?:Shape with static rank|Tosa shape type of rank \d), but got 'tensor"
        r"|attribute 'axis' failed to satisfy constraint: 32-bit|failed to satisfy constraint: Supported \w+"
        r"|(?:shape|size) input contains inferable dimension"
        r"|expected keyword for Supported|custom op 'tosa\.\w+' (?:expected|invalid kind of attribute)"
        r"|'tosa\.(?:fully_connected|div|reluN|reduce_prod|identityn)'.{0,40}(?:is unknown|found in dialect)",
        _OLDER_FILE,
        RESPELL,
    ),
    _rule(
        "outdated",
        r"attribute '\w+' failed to satisfy constraint: i64 dense array",
        _OLDER_FILE,
        RESPELL,
        nearby=r"\b(?:kernel|stride|pad|dilation|new_shape|start|size|multiples) = \[",
    ),
    _rule(
        "tool-version",
        r"failed to satisfy constraint: 64-bit integer array attribute|'axis' failed to satisfy constraint: 64-bit",
        _OLDER_TOOL,
        _NEWER_TOOL,
    ),
    _rule(
        "unknown-op",
        r"custom op 'tosa\.[\w.]+' is unknown|unregistered operation 'tosa\.",
        "It has no op of that name, so the name is mistyped or is from another version of TOSA.",
        "Give tx.verify the file. If it passes, upgrade the tool.",
    ),
    _rule(
        "rank",
        r"MATMUL ranks other than 3",
        "In TOSA 1.0 both operands of a matmul have rank 3 and the same batch.",
        "Reshape them to [batch, rows, columns], and tile a batch of 1.",
    ),
    _rule(
        "type",
        r"requires (?:any of |all of )?\[int64\]|element type '(?:[us]?i64|f64)' is not legal"
        r"|but got 'tensor<(?:[\d?*]+x)*f64>'",
        "TOSA 1.0 has no 64-bit numbers.",
        "Use 32 bits in the model. tx.legalize narrows integers where it can show that they fit.",
    ),
    _rule(
        "tool-version",
        r"requires? (?:TOSA specification )?version 1\.1|not compatible with the target version"
        r"|requires specification version",
        "It needs a later version of TOSA than the target has.",
        "Set specification_version in --tosa-attach-target if the device has that version, or do without the op.",
    ),
)

_TARGETS = (
    _rule(
        "profile",
        r"not profile-aligned: element type '(?P<type>f32|f16)' is not legal",
        "{type} is legal TOSA, but the tool validated against the integer-only profile.",
        "Enable the float profile: profiles=pro_int,pro_fp in --tosa-attach-target, or profile=mi in an older "
        "--tosa-validate. Where a pipeline fixes the profile, run its passes one by one.",
    ),
    _rule(
        "profile",
        r"requires (?:any of |all of |extension )?\[(?P<needs>[\w, ]{1,99})\]",
        "It needs {needs}, which the target does not have.",
        _ENABLE,
    ),
    _rule(
        "profile",
        r"illegal: requires|requires any of profiles|It requires the '|element type 'bf16' is not legal",
        "It needs a profile or an extension that the target does not have.",
        _ENABLE,
    ),
    _rule(
        "constant-operand",
        r"expected compile time resolvable constant|(?:of \w+|operand) is not (?:constant|compile time resolvable)",
        "A zero point, a shape, a table or the like is computed at run time.",
        "Make it a constant. For all but a shape, the extension `dynamic` also allows it, if the device has that.",
    ),
    _rule(
        "dynamic-shape",
        r"cannot be dynamic|unranked tensor|must be statically shaped|requires static shape|expect ranked \w+",
        "TOSA 1.0 at level 8K needs static shapes, and one is unknown. It is most often the batch.",
        FIX_SHAPES,
    ),
    _rule(
        "level",
        r"failed (?:shape type )?level check",
        "It exceeds a limit of the target's level, such as rank 6 or a kernel of 8192 at level 8K.",
    ),
)

_WINDOWS = (
    _rule(
        "remainder",
        r"wholly divisible by scale",
        "A resize's scale does not lead to a whole number of output cells.",
        "Change its border, which moves the last cell.",
    ),
    _rule(
        "remainder",
        r"wholly divisible by stride|must yield exact integer|not divisible by stride|idiv_check",
        "A stride does not divide the distance that its window travels. TensorFlow ignores the rest; TOSA forbids it.",
        "Shorten the trailing pad, then slice off the cells that no window reads.",
    ),
    _rule(
        "pad-too-large",
        r"padding to be less than the (?:width|height) of the kernel",
        "A pool's pad must be smaller than its kernel.",
        "Move the padding into a pad op.",
    ),
    _rule(
        "crop-too-deep",
        r"expected out_pad_\w+ > -K",
        "A negative out_pad must crop less than a whole kernel.",
        "Crop with a slice op.",
    ),
    _rule(
        "negative-pad",
        r"padding values? (?:to be >= 0|must all be non-negative)|invalid padding values",
        "A pad is negative.",
        "Crop with a slice op.",
    ),
    _rule(
        "not-positive",
        r"(?:kernel|stride|dilation) values to be >= 1|scale values to be > 0|'multiples' to be positive",
        "A kernel, a stride, a dilation, a multiple or a scale is below 1.",
    ),
    _rule("bias", r"bias channels expected", "A bias must have 1 element, or one for each output channel."),
    _rule(
        "resize-range",
        r"dims to be < 16384|scale numerator values|downscale ratio|expect (?:offset|border)[XY] /",
        "A resize's size, scale, offset or border is out of range.",
    ),
)

_TYPES = (
    _rule(
        "zero-point",
        r"zero point is not allowed|expect \w+_zp of 0|zero point must be",
        "A zero point is not 0, and only i8 data may have another.",
        "Subtract it with an op of its own, and make the zero point 0.",
    ),
    _rule(
        "zero-point",
        r"quantizationattr is required",
        "Before TOSA 1.0 an op on integers states its zero points in quantization_info, and one on floats does not.",
        "Add the attribute with the model's zero points, or take it away.",
    ),
    _rule("shift", r"shift (?:to be 0|= 0)|0 <= shift", "A multiplication can shift only i32 data, and by at most 63."),
    _rule(
        "rescale-mode",
        r"for scale32=|scale32 is not allowed|cannot be (?:both )?unsigned|not allowed with unsigned"
        r"|DOUBLE_ROUND is only allowed",
        "A rescale's flags contradict each other or its types.",
    ),
    _rule(
        "attribute",
        r"min/max attributes types are incompatible",
        "A clamp's limits must have the element type of its data.",
        "Write them in that type.",
    ),
    _rule("clamp-range", r"min_val <= max_val|min/max attributes should not be", "A clamp's limits are out of order."),
    _rule(
        "type-conflict",
        r"same attr/result element types|\{values?, output\} have same|expects different type than prior uses"
        r"|type of return operand \d+|type does not equal variable type",
        "A value is declared, used or returned as a type that it does not have.",
    ),
    _rule(
        "type-conflict",
        r"elements, but parsed|integer constant out of range|integer literal for a floating point"
        r"|literal type must have|inferred shape of elements literal",
        "A constant's numbers do not fit the type that it is declared with.",
    ),
    _rule(
        "empty-tensor",
        r"must not have zero dimensions|but got 'tensor<(?:[\d?]+x)*0x",
        "A tensor has a dimension of 0, and TOSA's are at least 1.",
        "Take the empty tensor out of the model, with the ops that only make it.",
    ),
    _rule(
        "type",
        r"element type 'ui\d+' is not legal",
        "TOSA 1.0 has no unsigned types. A rescale has flags in their place.",
        "Give tx.legalize the whole file, and it writes the signless type of the same width.",
    ),
    _rule(
        "type",
        r"float or not together|both quantized or both not",
        "It mixes floats and integers, as a model with only its weights quantized does.",
        "Quantize the whole model, or none of it. tx.legalize converts such a .tflite file to floats.",
    ),
    _rule(
        "type",
        r"not profile-aligned|data types did not align|accumulator type for|(?:same|compatible) element type"
        r"|element types are incompatible|integer element type|element type of bool|not of integer type"
        r"|invalid data type size|to have same widths|required to be signless|of the same bitwidth"
        r"|requires a floating point type",
        "TOSA 1.0 has no such combination of element types.",
    ),
)

_SHAPES = (
    _rule(
        "shape",
        r"for (?:multiplier|shift) input|requires table size|padding tensor must have|must be tosa-conformant scalar"
        r"|length of (?:start|size) is not equal|expect 'multiples'|Tosa shape type of rank"
        r"|elements in attribute values",
        "A parameter, such as a zero point, a table or a list of sizes, has the wrong number of elements.",
    ),
    _rule(
        "result-shape",
        r"calculated output|expected O[HW] ==|new shape (?:is inconsistent|does not match)|inferred type\(s\)"
        r"|expected output (?:shape|width|tensor dim)|compatible with expected output shape|requires the same shape"
        r"|sum of axis dimensions|reduced dimension size|not broadcast compatible with|mismatch in output shape"
        r"|dimension mismatch|doesn't match dim|output (?:tensor )?rank|result (?:tensor rank|type has different rank)"
        r"|and output to have (?:the )?same|requires (?:output|values_out) dimension",
        "The declared result is not what the operands give.",
    ),
    _rule(
        "rank",
        r"must be (?:unranked.{1,50} or )?(?:variadic of )?\dD.{0,30} tensor|matching ranks|(?:same|different) rank"
        r"|of at least rank|at least rank \d",
        "An operand has the wrong rank or type. TOSA adds no dimension by itself, not even to broadcast.",
        "Reshape the operand first.",
    ),
    _rule("broadcast", r"broadcast.compatible", "Two dimensions differ, and neither is 1."),
    _rule(
        "axis",
        r"axis is outside the rank|axis must not be negative|(?:reduce|reverse) axis|expect axis to be",
        "`axis` must count from 0, and name a dimension of the input.",
    ),
    _rule("permutation", r"valid permutation|perms attribute to have size", "`perms` must name each dimension once."),
    _rule(
        "element-count",
        r"[Cc]annot reshape \d+ elements",
        "It changes the number of elements.",
    ),
    _rule(
        "slice-range",
        r"start \+ size must be|size values must be > 0|start values must be|start input contains inferable",
        "A slice reaches outside its input.",
    ),
    _rule("power-of-two", r"to be a power of two", "A Fourier transform's height and width must be powers of two."),
    _rule(
        "dimension-mismatch",
        r"non-axis dimension|requires \w+ dimension \d to have size|requires dimensions K >= W"
        r"|batch and height dimensions|expected (?:batch|channels) ",
        "Sizes that must agree do not.",
    ),
)

_FORM = (
    _rule(
        "operand-count",
        r"expected \d+ (?:operands|results)|requires (?:one|zero) result",
        "It has too few or too many operands or results.",
    ),
    _rule(
        "attribute",
        r"requires attribute '|attribute '\w+' failed to satisfy constraint|expected one of \[",
        "An attribute is missing, or of the wrong kind or length.",
    ),
    _rule(
        "type",
        r"(?:operand|result) #\d+ must be ",
        "An operand or a result has an element type or a shape that the op does not take.",
    ),
    _rule(
        "undefined-value",
        r"use of undeclared SSA value|has not been declared|does not dominate this use",
        "A value or a variable is read before anything defines it.",
    ),
    _rule("redefined-value", r"redefinition of SSA value|has already been declared", "A name is defined twice."),
    _rule(
        "no-return",
        r"block with no terminator|expect at least a terminator",
        "A function does not end in a return.",
    ),
)

_FLATBUFFERS = (
    Known(
        REFERENCE_MODEL,
        r"ERROR_IF\(\) fails",
        "broken-rule",
        "The graph breaks a rule of TOSA: {why}.",
        "Give tx.verify the .tosa file or its MLIR, and it names the op.",
        nearby=r"\n(?P<why>.{1,200})",
    ),
    Known(
        REFERENCE_MODEL,
        r"(?:REQUIRE|LEVEL_CHECK)\(\) fails",
        "broken-rule",
        "A size or a value is outside the range for which TOSA defines a result: {why}.",
        "Give tx.verify the file. If it passes, the inputs are out of range.",
        nearby=r"\n(?P<why>.{1,200})",
    ),
    Known(
        REFERENCE_MODEL,
        r"FATAL ERROR AT",
        "tool-usage",
        "The reference model cannot find an input by the name, in the file or of the shape that it was given.",
        "Make ifm_name and ifm_file match the graph's inputs, which tx.legalize lists.",
        nearby=r"Unable to read input tensors",
    ),
    Known(
        None,
        r"created with newer SerLib version|TOSA file requires unsupported compatibility feature",
        "tool-version",
        "The flatbuffer was written by another version of Arm's serializer than this tool can read.",
        "Upgrade the tool that reads it, such as model-converter, or write it with the tosa-tools of the same release.",
    ),
    Known(
        None,
        r"TOSA graph data is invalid",
        "tool-usage",
        "The file is not a TOSA flatbuffer.",
        'tx.legalize(source).save("model.tosa") writes one.',
    ),
    Known(
        None,
        r"TOSA serialization requires exactly one function",
        "tool-usage",
        "A flatbuffer holds one function, and the file has another number.",
        "tx.legalize inlines calls, and its `function` chooses among the rest.",
    ),
    Known(
        None,
        r"failed to load TOSA FlatBuffer|Graph result: ERROR",
        "no-cause",
        "Arm's tools could not take the graph, and the log does not say why.",
        "Paste the lines before this one too.",
        Weight.SEQUEL,
    ),
)

ROWS = (*_FLATBUFFERS, *_VERSIONS, *_TARGETS, *_WINDOWS, *_TYPES, *_SHAPES, *_FORM)
