"""The program that runs LiteRT's interpreter for `lite_process.py`. It imports nothing of this package."""

import os
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

from ai_edge_litert.interpreter import Interpreter, OpResolverType


def _opened(flatbuffer: bytes, kernels: str) -> Any:
    return Interpreter(model_content=flatbuffer, experimental_op_resolver_type=OpResolverType[kernels])


def shapes(flatbuffer: bytes, kernels: str) -> list[tuple[int, ...]]:
    model = _opened(flatbuffer, kernels)
    model.allocate_tensors()
    return [tuple(each["shape"].tolist()) for each in model.get_output_details()]


def outputs(flatbuffer: bytes, kernels: str, inputs: Sequence[Any]) -> list[Any]:
    model = _opened(flatbuffer, kernels)
    places = [detail["index"] for detail in model.get_input_details()]
    for place, array in zip(places, inputs):
        model.resize_tensor_input(place, array.shape)
    model.allocate_tensors()
    for place, array in zip(places, inputs):
        model.set_tensor(place, array)
    model.invoke()
    return [model.get_tensor(detail["index"]) for detail in model.get_output_details()]


def function_outputs(flatbuffer: bytes, function: str, inputs: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
    """A signature has its inputs and outputs by name, and a file with none has them in order."""
    model = _opened(flatbuffer, "BUILTIN_REF")
    if function not in model.get_signature_list():
        return outputs(flatbuffer, "BUILTIN_REF", list(inputs.values()))
    found = model.get_signature_runner(function)(**inputs)
    return [found.get(name) for name in names]


def serve() -> None:
    """Each answer is a result and an error, of which one is None."""
    with open(0, "rb") as questions, open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # so that nothing that a kernel prints gets among the answers
        while questions.peek(1):
            task, arguments = pickle.load(questions)
            try:
                pickle.dump((globals()[task](*arguments), None), answers, pickle.HIGHEST_PROTOCOL)
            except (RuntimeError, ValueError) as error:
                pickle.dump((None, str(error)), answers)
            answers.flush()


if __name__ == "__main__":
    serve()
