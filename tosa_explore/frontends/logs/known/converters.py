"""The messages of converters into TOSA, and of the steps before them."""

from ..tools import ANY_CONVERTER, EXECUTORCH, ONNX_MLIR, TENSORFLOW, TF_CONVERTER, TFLITE, TORCH_MLIR
from .row import LEFT_OVER, UNKNOWN_DIALECT, Known, Weight

_TO_LEGALIZE = "Give tx.legalize the model or the MLIR. It lists every op that it cannot convert, with the reason."
_FIXED_SIZE = "Export the model at a fixed size, and the ops that compute shapes fold away."
_SHAPES = f"{_FIXED_SIZE} Or give the model to tx.legalize, with `shapes`."
_REWRITE_IN_PYTORCH = "Upgrade torch-mlir, or write that part of the model with other ops."
_TENSORFLOWS = r"tfl?\."
_TORCH_TENSOR = r"!torch\.vtensor<\[[\d?,]*\],"

_TENSORFLOW = (
    Known(
        TENSORFLOW,
        r"Negative dimension size caused by subtracting (?P<window>\d+) from (?P<size>\d+) for '(?:\{\{node )?"
        r"(?P<node>[\w./-]+)",
        "window-too-large",
        "In {node}, a window of {window} cells is larger than its input of {size}.",
        'Use padding="SAME", a smaller window or a larger input.',
    ),
    Known(
        TENSORFLOW,
        r"Negative dimension size|Computed output size would be (?:zero or )?negative"
        r"|dimensions in the output is <= 0 due to downsampling",
        "window-too-large",
        "A window is larger than its input.",
        'Use padding="SAME", a smaller window or a larger input.',
    ),
    Known(
        TFLITE,
        r"neither a custom op nor a flex op|not supported by the native TFLite runtime",
        "not-legalized",
        "TFLite has no builtin for a TensorFlow op. Even as a Flex op it would reach TOSA only as tosa.custom.",
        "Give tx.legalize the TensorFlow model, which skips TFLite.",
    ),
    Known(
        TFLITE,
        r"requires element_shape to be static|failed to legalize operation 'tf\.TensorList",
        "not-legalized",
        "TFLite cannot convert the list of tensors that a loop fills, as in an RNN, while a shape is unknown.",
        "Fix the batch and the number of steps. tx.legalize takes the TensorFlow model, and unrolls the loop.",
    ),
    Known(
        TFLITE,
        r"None is only supported in the 1st dimension",
        "dynamic-shape",
        "An input has an unknown dimension other than the batch.",
        _SHAPES,
    ),
    Known(
        TF_CONVERTER,
        r"Unknown command line argument '-+tfl?-to-tosa|'tfl?-to-tosa[\w-]*' does not refer to a registered pass"
        r"|(?:has no attribute|cannot import name) '(?:experimental_)?tflite_to_tosa|ExperimentalTFLiteToTosaBytecode",
        "no-converter",
        "This build has no TOSA converter. TensorFlow 2.19 removed it from the pip wheel, and kept its Python wrapper.",
        "Give the model or its .tflite file to tx.legalize.",
        Weight.CAUSE,
    ),
    Known(
        ANY_CONVERTER,
        r"couldn't parse flatbuffer|The model is not a valid Flatbuffer|Model provided has model identifier",
        "tool-usage",
        "The file that the converter was given is not a TFLite model.",
        "Check that it is a whole .tflite file, and not a web page, a Git LFS pointer or another format.",
    ),
    Known(
        ANY_CONVERTER,
        rf"{LEFT_OVER}|dynamic|static",
        "dynamic-shape",
        "The converter left ops behind where the height and the width are unknown. TOSA 1.0 needs both fixed.",
        _SHAPES,
        Weight.CAUSE,
        about=_TENSORFLOWS,
        nearby=r"tensor<(?:\d+|\?)x\?x\?x\d+x",
    ),
    Known(
        ANY_CONVERTER,
        LEFT_OVER,
        "not-legalized",
        "The converter left {op} behind. It is an op that only the program it was made for understands.",
        "tx.legalize converts Flex ops. For a custom op, it can convert all that comes before it.",
        about=r"tfl\.custom",
    ),
    Known(
        ANY_CONVERTER,
        LEFT_OVER,
        "not-legalized",
        "The converter left {op} behind. One of its shapes is unknown, which is a usual reason.",
        _SHAPES,
        about=_TENSORFLOWS,
        nearby=r"tensor<(?:\d+x)*[?*]",
    ),
    Known(
        ANY_CONVERTER,
        LEFT_OVER,
        "not-legalized",
        "The converter has no pattern for {op}, or its pattern declined these operands, and it does not say which.",
        _TO_LEGALIZE,
        about=_TENSORFLOWS,
    ),
    Known(
        ANY_CONVERTER,
        r"' op (?:\w+Op: |(?=.{0,200}(?:not supported|[Uu]nsupported|only support)))(?P<why>.{1,200}?)\.?$",
        "not-legalized",
        "The converter's pattern for {op} declined it: {why}.",
        _TO_LEGALIZE,
        about=_TENSORFLOWS,
    ),
    Known(
        ANY_CONVERTER,
        r"but got 'tensor<(?:[\d?]+x)*0x|cannot reshape",
        "dynamic-shape",
        "The converter wrote a wrong size into {op}, while it converted a {source} that has an unknown dimension.",
        _SHAPES,
        Weight.CAUSE,
        about=r"tosa\.",
        nearby=r'\A.*\n[ \t]*%\S{1,99} = "?(?P<source>tfl?\.\w+).*tensor<(?:\d+x)*\?',
    ),
    Known(
        ANY_CONVERTER,
        r"operations cannot be legalized",
        "not-legalized",
        "The converter has no pattern for some ops, or its patterns declined their operands.",
        _TO_LEGALIZE,
    ),
    Known(
        ANY_CONVERTER,
        r"illegal operations still remain",
        "not-legalized",
        "The converter left ops behind, starting with {first}.",
        _TO_LEGALIZE,
        Weight.SEQUEL,
        nearby=r"(?P<first>\btfl?\.\w+) \(count",
    ),
)

_TORCH = (
    Known(
        TORCH_MLIR,
        LEFT_OVER,
        "not-legalized",
        "{op} is only a symptom. It is still there because an op that reads it was not converted.",
        "Run torch-mlir-opt with --mlir-print-ir-after-failure. The torch.aten op that is left is the one to replace.",
        about=r"torch\.(?:constant\.|prim\.ListConstruct|vtensor\.literal)|torch_c\.",
    ),
    Known(
        TORCH_MLIR,
        LEFT_OVER,
        "type",
        "The operands of {op} are {first} and {second}, and TOSA's matmul and convolutions need one float type.",
        "Cast one of them in PyTorch, or export the model and its inputs in one type.",
        Weight.CAUSE,
        about=r"torch\.aten\.(?:mm|bmm|matmul|linear|convolution|conv\dd)$",
        nearby=rf"[:(] ?{_TORCH_TENSOR}(?P<first>b?f\d+)>, {_TORCH_TENSOR}(?!(?P=first)>)(?P<second>b?f\d+)>",
    ),
    Known(
        TORCH_MLIR,
        LEFT_OVER,
        "not-legalized",
        "{name} is an ONNX op that was not turned into ops of PyTorch, which must come before TOSA.",
        "Run --torch-onnx-to-torch-backend-pipeline first. If you did, torch-mlir does not take this form of the op.",
        about=r"torch\.operator",
        nearby=r'"(?P<name>onnx\.\w+)"',
    ),
    Known(
        TORCH_MLIR,
        rf"{LEFT_OVER}|Unimplemented operator",
        "not-legalized",
        "torch-mlir does not know the op {name} at all, so it has no way to TOSA.",
        "Decompose that op when you export the model, or upgrade torch-mlir.",
        nearby=r'torch\.operator(?: |"\([^\n]{0,300}name = )"(?P<name>[\w.]+)"',
    ),
    Known(
        TORCH_MLIR,
        LEFT_OVER,
        "dynamic-shape",
        "torch-mlir did not convert {op}, and one of its shapes is unknown, which is a usual reason.",
        _FIXED_SIZE,
        about=r"torch\.",
        nearby=r"!torch\.vtensor<\[[\d,]*\?",
    ),
    Known(
        TORCH_MLIR,
        LEFT_OVER,
        "not-legalized",
        "torch-mlir did not convert {op}, whose tensors have no fixed values. Its input skipped an earlier pipeline.",
        "Run --torch-function-to-torch-backend-pipeline, or --torchscript-module-to-torch-backend-pipeline, first.",
        about=r"torch\.",
        nearby=r"!torch\.tensor\b",
    ),
    Known(
        TORCH_MLIR,
        LEFT_OVER,
        "not-legalized",
        "torch-mlir has no pattern for {op}, or its pattern declined these operands, and it does not say which.",
        _REWRITE_IN_PYTORCH,
        about=r"torch\.",
    ),
    Known(
        TORCH_MLIR,
        r"unsupported by backend contract: tensor with unknown (?P<what>rank|dtype)",
        "not-legalized",
        "torch-mlir could not work out the {what} of a tensor, so it stopped before it came to TOSA.",
        "Export with torch_mlir.fx.export_and_import, which records every shape and type.",
    ),
    Known(
        TORCH_MLIR,
        r"unsupported by backend contract|found an op that was marked as backend illegal",
        "not-legalized",
        "torch-mlir could not reduce the program to plain ops on tensors, so it stopped before it came to TOSA.",
        "Export with torch_mlir.fx.export_and_import. State that changes and writes in place are usual obstacles.",
    ),
    Known(
        TORCH_MLIR,
        r"module 'torch_mlir' has no attribute '(?:compile|OutputType)'|cannot import name 'torchscript' from 'torch_m",
        "tool-version",
        "The script is written for an older torch-mlir, whose call for TorchScript is gone from this one.",
        'Call torch_mlir.fx.export_and_import(model, *inputs, output_type="tosa").',
    ),
    Known(
        TORCH_MLIR,
        r"custom op 'torch\.[\w.]+' is unknown",
        "tool-version",
        "This build of torch-mlir has no op named {op}.",
        "Read the file with the build that wrote it, or with a newer one.",
    ),
    Known(
        TORCH_MLIR,
        r"does not conform to the TOSA backend contract",
        "not-legalized",
        "torch-mlir left an op that is not TOSA. The error before this one names it.",
        "Paste the whole log.",
        Weight.SEQUEL,
    ),
    Known(
        ANY_CONVERTER,
        UNKNOWN_DIALECT,
        "unregistered-dialect",
        "The file still has PyTorch's ops or types, and only torch-mlir knows those.",
        "Convert it with torch-mlir-opt --torch-backend-to-tosa-backend-pipeline.",
        nearby=r"""[!"`' ]torch["'.]""",
    ),
)

_EXECUTORCH = (
    Known(
        EXECUTORCH,
        r"Unknown operator .{1,200} for TOSA|NodeVisitor registered for TOSA",
        "not-legalized",
        "ExecuTorch gave an op to its Arm back end, which has no way to write that op as TOSA.",
        "Upgrade ExecuTorch, write that part with other ops, or keep the op out of the partition.",
    ),
    Known(
        EXECUTORCH,
        r"Unsupported type: (?P<type>torch\.\w+)",
        "type",
        "The model has a tensor of {type}, which this TOSA does not have.",
        "Cast it in the model: to torch.int32 for indices, and to torch.float32 for numbers.",
    ),
    Known(
        EXECUTORCH,
        r"TOSA-[\w.+-]+ doesn't support|to have one of the following dtypes",
        "profile",
        "A tensor has a type that the chosen TOSA profile lacks. For Ethos-U that is often an op left in floats.",
        "Quantize that op, or choose a specification with the profile or the extension, such as TOSA-1.0+FP.",
    ),
    Known(
        EXECUTORCH,
        r"Expected all tensors to have dtype",
        "type",
        "An op's operands have different types, and TOSA does not promote one to the other.",
        "Cast them to one type in the model.",
    ),
    Known(
        EXECUTORCH,
        r"TOSA serializer version .{1,20} doesn't match|(?:Wrong|Unsupported) TOSA version"
        r"|(?:Malformed|Failed to parse) TOSA specification",
        "tool-version",
        "ExecuTorch or its serializer does not have the version of TOSA that was asked for.",
        "Name one that it has, such as TOSA-1.0+INT, and install the tosa-tools that this ExecuTorch asks for.",
    ),
    Known(
        EXECUTORCH,
        r"No module named '(?:tosa_serializer|serializer|tosa_reference_model|ethosu)\b"
        r"|ethos-u-vela pip package couldn't be imported|Unable to locate model-converter",
        "tool-usage",
        "One of Arm's tools is not installed in this Python environment.",
        "Install the one that the message names: tosa-tools, ethos-u-vela or ai-ml-sdk-model-converter.",
    ),
    Known(
        EXECUTORCH,
        r"Missing out variants: .{0,200}quantized_decomposed|Could not load this library: .{0,400}quantized_ops_aot",
        "tool-usage",
        "The ops that quantize and dequantize stay on the CPU, and ExecuTorch's kernels for them are not loaded.",
        "Import executorch.kernels.quantized before exporting, or build libquantized_ops_aot_lib and load that.",
    ),
    Known(
        EXECUTORCH,
        r"Is the original torch function supported\?",
        "not-legalized",
        "ExecuTorch could not write a node's type or arguments as TOSA. The error before this one says why.",
        "Paste the whole log. A tensor of torch.int64 or torch.float64 is a usual cause.",
        Weight.SEQUEL,
    ),
)

_OTHERS = (
    Known(
        ONNX_MLIR,
        LEFT_OVER,
        "not-legalized",
        "onnx-mlir has no pattern that turns {op} into TOSA, or its pattern declined these operands.",
        "Convert the model to TensorFlow with a tool such as onnx2tf, and give that to tx.legalize.",
        about=r"onnx\.",
    ),
    Known(
        ANY_CONVERTER,
        LEFT_OVER,
        "not-legalized",
        "{op} is an op of XLA, and nothing has converted it.",
        "Give tx.legalize the TensorFlow model that it came from, or compile it as StableHLO, which IREE takes.",
        about=r"(?:stablehlo|mhlo|chlo)\.",
    ),
)

ROWS = (*_TENSORFLOW, *_TORCH, *_EXECUTORCH, *_OTHERS)
