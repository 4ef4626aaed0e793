"""Turns a file into text, or says what it is instead."""

from pathlib import PurePath
from typing import IO

from ..errors import InputError
from ..mlir import binary

_HEAD = 4096
_FROM_PYTORCH = "a PyTorch file. Convert the model with torch-mlir's TOSA pipeline, and pass the MLIR"
WEIGHTS_ALONE = "a file of weights, with no graph. Load them into their model, and pass the model"
_PICKLE = "a pickle, and opening a file never runs its code. If you trust it, load it yourself and pass the model"
_ARRAYS = "a file of NumPy arrays. Pass the model, with the arrays as its inputs or as `against`"
_ARCHIVE = "an archive. Unpack it, and pass the model inside"
_BY_SUFFIX = {
    ".onnx": "an ONNX model. Convert it to TensorFlow first, with a tool such as onnx2tf",
    **dict.fromkeys((".pt", ".pth", ".pt2", ".pte"), _FROM_PYTORCH),
    **dict.fromkeys((".safetensors", ".ckpt", ".index", ".gguf"), WEIGHTS_ALONE),
    **dict.fromkeys((".pkl", ".pickle", ".joblib"), _PICKLE),
    **dict.fromkeys((".npy", ".npz"), _ARRAYS),
    **dict.fromkeys((".zip", ".gz", ".tar", ".tgz", ".xz"), _ARCHIVE),
    **dict.fromkeys((".vgf", ".vmfb", ".spv"), "a back end's compiled program. Pass the MLIR that it was made from"),
    ".ipynb": "a notebook. Run it, and pass the model that it makes",
}
_BY_SIGNATURE = {
    (4, b"TFL3"): "a TFLite model. Give it a name that ends in .tflite",
    (0, b"\x89HDF"): "an HDF5 file. If it is a Keras model, give it a name that ends in .h5",
    (0, b"PK\x03\x04"): "a zip archive. If it is a Keras model, give it a name that ends in .keras",
}


def _text(data: bytes) -> str:
    """UTF-8, unless a byte-order mark says UTF-16."""
    import webencodings  # not at the top, so that `kernels` runs on a machine that lacks it

    return str(webencodings.decode(data, "utf-8")[0])


def read_text(file: IO[bytes], name: str) -> str:
    """Bytecode and TOSA flatbuffers become MLIR. Another format is refused by its first bytes, however large it is."""
    head = file.read(_HEAD)
    if binary.is_binary(head):
        return binary.to_text(head + file.read(), name)
    signed = (what for (start, signature), what in _BY_SIGNATURE.items() if head.startswith(signature, start))
    if what := _BY_SUFFIX.get(PurePath(name).suffix.lower()) or next(signed, None):
        raise InputError(f"{name} is {what}.")
    if "\0" in _text(head):
        raise InputError(
            f"{name} is not text, a TOSA flatbuffer or MLIR bytecode, and its name does not end in .keras, .h5, .pb "
            "or .tflite."
        )
    return _text(head + file.read())
