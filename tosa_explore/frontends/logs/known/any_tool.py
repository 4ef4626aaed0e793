"""The messages that any tool may give."""

from ..tools import ANY_CONVERTER
from .row import LEFT_OVER, RESPELL, UNKNOWN_DIALECT, Known, Weight

ROWS = (
    Known(
        ANY_CONVERTER,
        UNKNOWN_DIALECT,
        "unregistered-dialect",
        "The log blames a dialect, but the cause is an op that was never converted to TOSA. The next tool does not "
        "know that op's dialect.",
        "Allowing unregistered dialects only hides it. Convert the op, with tx.legalize.",
    ),
    Known(
        None,
        LEFT_OVER,
        "not-legalized",
        "A conversion has no pattern for {op}, or its pattern declined these operands, and it does not say which.",
        "Give tx.verify the file that the tool was given. If it passes, the TOSA is not at fault.",
    ),
    Known(
        None,
        r"bytecode version \d+ is newer|attempting to (?:read|parse) .{0,60}(?:bytecode|byte at the end)"
        r"|does not implement the bytecode interface|unexpected trailing bytes|bytecode version requested",
        "tool-version",
        "The MLIR bytecode was written by another version of MLIR than the one that reads it.",
        "Pass text between the tools, or use versions from the same time.",
    ),
    Known(
        None,
        r"^unexpected character",
        "tool-usage",
        "The tool reads MLIR, and was given a binary file of another kind.",
        'Give the file to tx.legalize, and save the result as "model.mlir".',
        nearby=r"\A.*:1:\d: error",
    ),
    Known(
        None,
        r"custom op '(?:func|return|constant)' is unknown",
        "outdated",
        "The file is from before 2022, when MLIR's functions were spelled in another way.",
        RESPELL,
    ),
    Known(
        None,
        r"(?:Unknown command line argument '|no such option |'(?=[\w-]+' does not refer to a reg))(?P<option>[\w-]+)",
        "tool-usage",
        "This build of the tool has no option or pass named {option}. They change between versions.",
        "Look for its present name in the tool's --help.",
    ),
    Known(
        None,
        r"cannot open input file|FileNotFoundError|could not open input file",
        "tool-usage",
        "A file that the tool needs is not there.",
        "Check the path, and that the step which writes the file succeeded.",
    ),
    Known(
        None,
        r"Assertion (?:.{1,400} )?failed|: Assertion `|UNREACHABLE executed|LLVM ERROR|Check failed",
        "tool-crash",
        "The tool stopped at a check of its own. That is a bug in it, though illegal input often sets one off.",
        "Give tx.verify the file that the tool was given. If it passes, try a newer tool, or report the crash.",
    ),
    Known(
        None,
        r"Segmentation fault|Aborted \(core|PLEASE submit a bug report|Please report issues to|died with <Signals",
        "tool-crash",
        "The tool crashed. That is a bug in it, though illegal input often sets one off.",
        "Give tx.verify the file that the tool was given. If it passes, try a newer tool, or report the crash.",
        Weight.SEQUEL,
    ),
    Known(
        None,
        r"Error invoking IREE compiler tool|failed with the following diagnostics|while executing pass pipeline"
        r"|illegal operations still remain|returned non-zero exit status|in user code:|encountered when calling"
        r"|failed while converting|Failed to compile network|Vgf compiler failed|failed to add `"
        r"|failed to run translation|conversion from source -> vm failed|failed to (?:serialize|translate) executable"
        r"|Conversion failed: Could not|Process completed with exit code",
        "no-cause",
        "This line only says that a step failed. The error that says why is not in the log.",
        "Paste the whole log, with what the tool wrote to its standard error.",
        Weight.SEQUEL,
    ),
    Known(
        None,
        r"failed call to cuInit|Could not load dynamic library|Unable to register cu\w+ factory",
        "no-cause",
        "TensorFlow says this as it starts on a machine with no GPU.",
        "",
        Weight.HARMLESS,
    ),
)
