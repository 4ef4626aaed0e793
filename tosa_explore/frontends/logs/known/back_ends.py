"""The messages of the back ends that compile TOSA, or run what they compiled."""

from ..tools import ANY_BACK_END, IREE, LINALG, MODEL_CONVERTER, VELA
from .row import FIX_SHAPES, LEFT_OVER, PLAIN_INTEGERS, UNKNOWN_DIALECT, Known, Weight

_NOT_THE_MODEL = "If tx.verify passes the TOSA, the model is not at fault."
_NEWER_OR_REPORT = f"{_NOT_THE_MODEL} Try a newer version of the back end, or report the op to its makers."
_OTHER_PASSES = "Run tosa-to-arith with include-apply-rescale, tosa-to-tensor and tosa-to-scf as well as linalg's."
_NO_INPUT_TYPE = "The ops are TOSA already, and IREE was not told so, so it did not lower them."
_GIVE_INPUT_TYPE = "Pass --iree-input-type=tosa, or input_type='tosa' in Python."
_FEWER_OPS = "Each Ethos-U has fewer ops than TOSA. Try a newer Vela or a larger NPU, or keep the op on the CPU."

_IREE = (
    Known(
        IREE,
        r"illegal op still exists",
        "tool-usage",
        _NO_INPUT_TYPE,
        _GIVE_INPUT_TYPE,
        Weight.CAUSE,
        about=r"tosa\.",
        unless=r"iree-input-type=tosa",
    ),
    Known(
        IREE,
        r"illegal operations still remain",
        "tool-usage",
        _NO_INPUT_TYPE,
        _GIVE_INPUT_TYPE,
        Weight.SEQUEL,
        nearby=r"\btosa\.\w+ \(count",
        unless=r"iree-input-type=tosa",
    ),
    Known(
        IREE,
        r"but got '!hal\.buffer_view'",
        "tool-usage",
        _NO_INPUT_TYPE,
        _GIVE_INPUT_TYPE,
        Weight.CAUSE,
        about=r"tosa\.",
    ),
    Known(
        IREE,
        r"unknown custom value for --iree-input-type",
        "tool-usage",
        "IREE has no such input type. It does not read TensorFlow or TFLite itself.",
        "Convert the model with tx.legalize, and pass --iree-input-type=tosa.",
    ),
    Known(
        IREE,
        r"no HAL devices defined|no HAL target devices|target backend '[\w-]+' not registered"
        r"|Expected a non-empty list for 'target_backends'",
        "tool-usage",
        "IREE was given no device to compile for, or one that this build does not have.",
        "For a CPU, pass --iree-hal-target-device=local --iree-hal-local-target-device-backends=llvm-cpu.",
    ),
    Known(
        IREE,
        r"input\w* (?:shape (?:dimension \d+|rank)|element type) mismatch|input list and function mismatch",
        "tool-usage",
        "The model compiled, but it was run on inputs of another number, shape or type than it has.",
        "Give one --input for each input, as the message describes it. Images in TOSA have their channels last.",
    ),
    Known(
        IREE,
        r"no function `[\w.]+` exported by module|function not found",
        "tool-usage",
        "The model compiled, but it has no function of the name that was called.",
        "Use the name after func.func in the MLIR. tx.legalize calls it main.",
    ),
    Known(
        IREE,
        r"bytecode version mismatch|module \w+ version mismatch|required import '[\w.]+' not",
        "tool-version",
        "The model was compiled by another version of IREE than the one that runs it.",
        "Install the same version of iree-base-compiler and iree-base-runtime, and compile it again.",
    ),
    Known(
        IREE,
        r"exceeded stack allocation limit|large vector sizes|bytes of shared memory",
        "not-lowered",
        "The code that IREE made for an op needs more room than it allows itself. The TOSA was accepted before that.",
        "Try a newer IREE or another device, and report it to IREE's makers.",
    ),
)

_MLIR = (
    Known(
        ANY_BACK_END,
        rf"{LEFT_OVER}|is unknown|unregistered operation",
        "not-lowered",
        "{op} is the old name of tosa.variable_{verb}: the model has state, and the back end does not lower it.",
        "Upgrade the back end and the converter, or pass the state in as an input and out as an output.",
        Weight.CAUSE,
        about=r"tosa\.variable\.",
        nearby=r"tosa\.variable\.(?P<verb>read|write)",
    ),
    Known(
        ANY_BACK_END,
        LEFT_OVER,
        "not-lowered",
        "The model keeps state in variables, and the back end does not lower them.",
        "Upgrade the back end, run tosa-to-mlprogram, or pass the state in as an input and out as an output.",
        Weight.CAUSE,
        about=r"tosa\.variable",
    ),
    Known(
        ANY_BACK_END,
        LEFT_OVER,
        "not-lowered",
        "tosa.custom has no meaning that a back end knows. A converter wrote it for an op that it could not convert.",
        "Give the file to tx.legalize, which converts TFLite's Flex ops and names any other.",
        about=r"tosa\.custom",
    ),
    Known(
        ANY_BACK_END,
        LEFT_OVER,
        "not-lowered",
        "tosa.apply_scale is not from the model. The back end made it from a rescale, and then did not lower it.",
        "Run tosa-to-arith with include-apply-rescale after the lowering to linalg, or upgrade the back end.",
        Weight.CAUSE,
        about=r"tosa\.apply_scale",
    ),
    Known(
        LINALG,
        LEFT_OVER,
        "tool-usage",
        "The failure is in lowering from TOSA. The pass tosa-to-linalg leaves {op} to another pass, which has not run.",
        "Run tosa-to-linalg-named first, or use tosa-to-linalg-pipeline, which has both.",
        about=r"tosa\.(?:conv[23]d|depthwise_conv2d|(?:max|avg)_pool2d|matmul|fully_connected|transpose)$",
        unless=r"tosa-to-linalg-named.{0,500}tosa-to-linalg|tosa-to-linalg-pipeline"
        r"|iree-compile|model-converter|TOSA (?:to|IR ->) Linalg",
    ),
    Known(
        ANY_BACK_END,
        LEFT_OVER,
        "not-lowered",
        "The back end cannot lower {op}. One of its shapes is unknown, which is a usual reason.",
        FIX_SHAPES,
        about=r"tosa\.",
        nearby=r"tensor<(?:\d+x)*[?*]",
    ),
    Known(
        ANY_BACK_END,
        LEFT_OVER,
        "not-lowered",
        "The back end cannot lower {op}. It has quantized types, which is a usual reason.",
        PLAIN_INTEGERS,
        about=r"tosa\.",
        nearby=r"!quant\.uniform",
    ),
    Known(
        ANY_BACK_END,
        LEFT_OVER,
        "not-lowered",
        "The failure is in lowering from TOSA. The back end has no lowering for {op}, or none for these operands.",
        _NEWER_OR_REPORT,
        about=r"tosa\.",
    ),
    Known(
        ANY_BACK_END,
        rf"{UNKNOWN_DIALECT}|op was not bufferized|missing `LLVMTranslationDialectInterface`",
        "tool-usage",
        "A TOSA op has reached a tool or a pass that comes after TOSA, so an earlier pass left it behind.",
        _OTHER_PASSES,
        nearby=r"""\A.*(?:[`']tosa'|\btosa\.)|\A.*\n.*= "?tosa\..*\n *\^|\A.*\n.*current operation: .{0,40}"tosa\.""",
    ),
    Known(
        ANY_BACK_END,
        r"'!quant\.uniform<.{0,300}' is not legal",
        "not-lowered",
        "The tool does not take quantized types, which TFLite's converters leave in the TOSA.",
        PLAIN_INTEGERS,
    ),
    Known(
        LINALG,
        r"(?:unable to schedule|[Cc]an't add) pass '(?:mlir::tosa::)?Tosa\w+'|wrapped with the anchor operation type",
        "tool-usage",
        "TOSA's lowering passes work on functions, and the command runs one on a module.",
        'Nest them: --pass-pipeline="builtin.module(func.func(tosa-to-linalg-named,tosa-to-linalg))".',
    ),
    Known(
        ANY_BACK_END,
        r"inferred input/output operand #\d+ has shape's dimension",
        "not-lowered",
        "The sizes in {op} do not agree. The back end may have let illegal TOSA in, such as a grouped convolution.",
        "Give tx.verify the TOSA. If it passes, the model is not at fault: report it to the back end's makers.",
        about=r"linalg\.",
    ),
    Known(
        ANY_BACK_END,
        r"' op |failed to legalize",
        "not-lowered",
        "The error is in {op}, which the back end made after it had accepted the TOSA.",
        _NEWER_OR_REPORT,
        about=r"(?:linalg|memref|vector|affine|bufferization|llvm|gpu|flow|stream|hal|vm|vmvx|util|iree_\w+|vgf)\.",
    ),
    Known(
        None,
        r"' op |failed to legalize operation",
        "not-lowered",
        "The error is in {op}, which is not a TOSA op. A back end makes such ops, and a converter may leave one.",
        "Give tx.verify the file. If it passes, the model is not at fault: try a newer back end or another device.",
        about=r"(?:arith|math|tensor|scf|cf|quant|builtin\.unrealized_conversion_cast)\b",
    ),
)

_MODEL_CONVERTER = (
    Known(
        MODEL_CONVERTER,
        r"but got '!spirv\.arm\.tensor<(?:\d+x)*[?*]|Dynamic shapes found in the graph",
        "dynamic-shape",
        "A shape is unknown, and SPIR-V TOSA cannot take it.",
        FIX_SHAPES,
    ),
    Known(
        MODEL_CONVERTER,
        r"Can't identify input tensors without entry functions",
        "tool-usage",
        "--require-static-shape looks for the inputs' names in the attribute tf.entry_function, and there is none.",
        "Leave the option out. tx.verify checks that the shapes are static.",
    ),
    Known(
        MODEL_CONVERTER,
        r"in tosa\.custom op at",
        "attribute",
        "A tosa.custom op does not describe a shader in the way that model-converter needs.",
        "Mend the entry of its implementation_attrs that the message names.",
    ),
    Known(
        ANY_BACK_END,
        r"' op ",
        "not-lowered",
        "SPIR-V TOSA rejects {op}. It has fewer types than TOSA, such as no i4 weights.",
        _NEWER_OR_REPORT,
        about=r"spirv\.",
    ),
)

_VELA = (
    Known(
        VELA,
        r"Non-passthrough operation \((?P<name>\w+)\) could not run on NPU",
        "not-lowered",
        "Vela could not place {name} on the NPU. That is a limit of Vela or of the NPU, and no fault in the TOSA.",
        _FEWER_OPS,
        Weight.CAUSE,
    ),
    Known(
        VELA,
        r"could not run on NPU|CPU operations are not supported|is not supported on the NPU$",
        "not-lowered",
        "Vela could not place an op on the NPU. That is a limit of Vela or of the NPU, and no fault in the TOSA.",
        _FEWER_OPS,
        Weight.CAUSE,
    ),
    Known(
        VELA,
        r"(?P<name>\w+ '[^']{0,300}').{0,40}Placing on CPU",
        "not-lowered",
        "The NPU cannot run {name}, so Vela leaves it to the CPU. The model still works, but more slowly.",
        "The lines after the warning name the limit. If it is about a type, quantize the whole model to int8.",
    ),
    Known(
        VELA,
        r"Compilation failed: Validation error",
        "not-lowered",
        "Vela does not take the types of a {name} op. An Ethos-U computes only with integers.",
        "Quantize the whole model to int8 before it is converted.",
        nearby=r"\n(?P<name>\w+):\n(?: - .*\n){0,3} - .*data type not supported",
    ),
    Known(
        VELA,
        r"Compilation failed: Validation error",
        "not-lowered",
        "Vela rejects a {name} op: {why}.",
        "Give tx.verify the .tosa file. If it passes, try a newer Vela, or keep the op on the CPU.",
        nearby=r"\n(?P<name>\w+):\n - (?P<why>.{1,200})",
    ),
    Known(
        VELA,
        r"No networks defined via GraphAPI|Failed to (?:load|[Pp]arse) (?:TOSA|T[Ff]Lite)",
        "tool-usage",
        "Vela cannot read the file. It takes a .tflite file or a TOSA 1.0 flatbuffer, and not MLIR.",
        'tx.legalize(source).save("model.tosa") writes the flatbuffer.',
    ),
    Known(
        VELA,
        r"Tosa version mismatch|TOSA version or profile not supported|Unsupported TOSA version",
        "tool-version",
        "The flatbuffer is of a version or a profile of TOSA that this Vela does not read.",
        "Upgrade Vela, and write the file as TOSA 1.0 with integers only.",
    ),
    Known(
        VELA,
        r"Failed to allocate tensors|Allocation failed:|scratch arena requires|flatbuffer is too large for Vela",
        "not-lowered",
        "The model does not fit in the memory that Vela was given. The TOSA is not at fault.",
        "Choose a memory mode with more room, pass --optimise Size, or make the model's input smaller.",
    ),
    Known(
        VELA,
        r"Incorrect argument to CLI option|Invalid configuration of|Unknown ethos target",
        "tool-usage",
        "Vela's options do not fit its configuration file or the NPU.",
        "With --config, give both a --system-config and a --memory-mode that the file has.",
    ),
)

ROWS = (*_IREE, *_MLIR, *_MODEL_CONVERTER, *_VELA)
