"""Refuses a Keras 2 file that would run code, read other files or fill the memory, before tf_keras is given it.

tf_keras has no mode that is safe. It runs the Lambda layers of an .h5 file, imports any module that a .keras file
names, and calls any function that an op layer names, such as `tf.io.write_file`. So only what is listed here passes.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from ..dialects import ROWS
from ..limits import MAX_TENSOR_BYTES

TOO_LARGE = "has a weight that exceeds the limit of 2 GiB"

_KNOWN_MODULE = re.compile(r"(tf_)?keras(\.[a-z]\w*)*|tensorflow\.python\.ops\.init_ops(_v2)?")
_PLAIN_DATA = "__tuple__ __ellipsis__ __tensor__ __numpy__ __bytes__ TensorShape".split()
_OP_LAYERS = ("TFOpLambda", "SlicingOpLambda")
_UNEXPORTED = "Functional Model Sequential Policy AddLoss AddMetric BatchNormalizationV1 BatchNormalizationV2".split()
_IN_APPLICATIONS = ("CustomScaleLayer", "Custom>CustomScaleLayer")  # tf_keras registers it, for InceptionResNetV2
_RUN_CODE = ("Lambda",)
_READ_FILES = "StringLookup IntegerLookup TextVectorization DenseFeatures".split()
_ARITHMETIC = re.compile(r"(__operators__|bitwise|dtypes|image|linalg|math|nn|quantization|signal)\.[a-z]\w*")
_SAMPLER = "_candidate_sampler"  # of these functions in tf.nn, one reads a vocabulary file
_ARRAY_FUNCTIONS = """
    abs add add_n argmax argmin argsort batch_to_space batch_to_space_nd bitcast boolean_mask broadcast_to cast
    clip_by_norm clip_by_value complex concat convert_to_tensor cumsum depth_to_space div divide einsum ensure_shape
    expand_dims extract_image_patches extract_volume_patches eye fill floor floor_div gather gather_nd identity
    linspace meshgrid norm one_hot ones ones_like pad range rank realdiv reduce_all reduce_any reduce_logsumexp
    reduce_max reduce_mean reduce_min reduce_prod reduce_sum repeat reshape reverse reverse_sequence roll round
    saturate_cast scalar_mul scatter_nd searchsorted sequence_mask shape size slice sort space_to_batch
    space_to_batch_nd space_to_depth split squeeze stack stop_gradient strided_slice tensor_scatter_nd_add
    tensor_scatter_nd_max tensor_scatter_nd_min tensor_scatter_nd_sub tensor_scatter_nd_update tensordot tile
    transpose truncatediv truncatemod unique unstack where zeros zeros_like
    random.normal random.truncated_normal random.uniform
""".split()
_BACKEND_FUNCTIONS = """
    batch_dot batch_flatten bias_add concatenate conv1d conv2d conv2d_transpose conv3d depthwise_conv2d dot flatten
    pool2d pool3d relu repeat repeat_elements resize_images resize_volumes separable_conv2d softmax switch
""".split()


@cache
def _harmless_classes() -> frozenset[str]:
    import tf_keras

    modules = (tf_keras.layers, tf_keras.initializers, tf_keras.regularizers, tf_keras.constraints)
    exported = {name for module in modules for name, item in vars(module).items() if isinstance(item, type)}
    return frozenset({*exported, *_UNEXPORTED, *_IN_APPLICATIONS, *_PLAIN_DATA} - {*_RUN_CODE, *_READ_FILES})


def _is_pure_op(kind: str) -> bool:
    row = ROWS.get(f"tf.{kind}")
    return row is not None and row.pure


def _only_computes(function: str) -> bool:
    name = function.removeprefix("compat.v1.")
    if name.startswith("raw_ops."):
        return _is_pure_op(name.removeprefix("raw_ops."))
    if name.startswith("keras.backend."):
        return name.removeprefix("keras.backend.") in _BACKEND_FUNCTIONS
    return name in _ARRAY_FUNCTIONS or (_ARITHMETIC.fullmatch(name) is not None and not name.endswith(_SAMPLER))


def _objects(config: Any) -> Iterator[Mapping[str, Any]]:
    """Every part of a configuration that tf_keras could make an object of."""
    if isinstance(config, dict) and "class_name" in config:
        yield config
    if isinstance(config, dict | list):
        for item in config.values() if isinstance(config, dict) else config:
            yield from _objects(item)


def _foreign(entry: Mapping[str, Any]) -> str | None:
    kind, module = str(entry["class_name"]), entry.get("module")
    if kind == "function":
        return f"the custom function {entry.get('config')!r}"
    if kind == "__lambda__":
        return "a lambda"
    if module is not None and not _KNOWN_MODULE.fullmatch(str(module)):
        return f"the custom object {kind!r}, from the module {module!r}"
    if entry.get("registered_name") not in (None, kind, f"Custom>{kind}"):
        return f"the custom object {entry['registered_name']!r}"
    if kind in _OP_LAYERS:
        function = str(entry["config"]["function"])
        return None if _only_computes(function) else f"a layer that calls tf.{function}"
    if kind == "TensorFlowOpLayer":  # the op layer of TensorFlow 2.3 and earlier
        op = str(entry["config"]["node_def"]["op"])
        return None if _is_pure_op(op) else f"a layer that runs the op {op}"
    if kind in (*_RUN_CODE, *_READ_FILES):
        return f"a {kind} layer"
    return None if kind in _harmless_classes() else f"the custom object {kind!r}"


def code_in(config: Mapping[str, Any]) -> str | None:
    """The first thing in a model's configuration that is not known to be harmless, in words."""
    loaded = {**config, "compile_config": None}  # the optimizer and the loss, which `compile=False` drops
    return next(filter(None, map(_foreign, _objects(loaded))), None)


def fault_in_weights(file: Any) -> str | None:
    """What is wrong with an open HDF5 file, if reading its arrays would read other files or exceed the limit."""
    import h5py

    def fault(name: str, link: Any) -> str | None:
        elsewhere = f"keeps {name!r} in another file, and opening a model never reads other files"
        if isinstance(link, h5py.ExternalLink):
            return elsewhere
        if isinstance(link, h5py.SoftLink):  # it leads to something that is visited under its own name
            return None
        item = file[name]
        if not isinstance(item, h5py.Dataset):
            return None
        if item.external or item.is_virtual:
            return elsewhere
        return f"{TOO_LARGE}: {list(item.shape)}, in {name!r}" if item.nbytes > MAX_TENSOR_BYTES else None

    found: str | None = file.visititems_links(fault)
    return found
