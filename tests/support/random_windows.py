"""Seeded window ops, legal or with a fault or two, as TOSA or SPIR-V TOSA text. None of the product's code is used."""

import random

SPIRV = {
    "avg_pool2d": "AvgPool2D",
    "max_pool2d": "MaxPool2D",
    "conv2d": "Conv2D",
    "conv3d": "Conv3D",
    "depthwise_conv2d": "DepthwiseConv2D",
    "transpose_conv2d": "TransposeConv2D",
}
ACCUMULATORS = {"i32": "INT32", "i48": "INT48", "f16": "FP16", "f32": "FP32"}
TYPES = ["i8", "i16", "i32", "f16", "f32", "bf16", "f8E4M3FN", "f8E5M2"]


def legal(rng, spirv):
    kind = rng.choice(list(SPIRV))
    rank, pool = 3 if kind == "conv3d" else 2, "pool" in kind
    pick = lambda low, high: [rng.randint(low, high) for _ in range(rank)]  # noqa: E731
    kernel, stride, dilation, small = pick(1, 3), pick(1, 3), pick(1, 2), pick(3, 5)
    batch, inputs, outputs = (rng.randint(1, 3) for _ in range(3))
    pad = [rng.randrange(k) for k in kernel for _ in "ab"]
    dilation = [1] * rank if pool or kind == "transpose_conv2d" else dilation
    large = [
        (n + 1) * s + (k - 1) * d + 1 - a - b
        for n, s, k, d, a, b in zip(small, stride, kernel, dilation, pad[::2], pad[1::2])
    ]
    small = [n + 2 for n in small]
    attrs = (
        {"kernel": kernel, "stride": stride, "pad": pad}
        if pool
        else {"pad": pad, "stride": stride, "dilation": dilation}
    )
    if kind == "transpose_conv2d":
        attrs, small, large = {"out_pad": [-p for p in pad], "stride": stride}, large, small
    data = rng.choice([each for each in TYPES if each != "i32"])
    acc = {"i8": "i32", "i16": "i32" if pool else "i48", "f16": rng.choice(["f16", "f32"])}.get(
        data, "f16" if "f8" in data else "f32"
    )
    result = data if pool else "i64" if spirv and data == "i16" else acc if data[0] == "i" or "f8" in data else data
    weight = "i8" if data == "i16" else data
    channels = inputs if pool else inputs * outputs if kind == "depthwise_conv2d" else outputs
    tensors = [[[batch, *large, inputs], data]]
    if not pool:
        shape = [*kernel, inputs, outputs] if kind == "depthwise_conv2d" else [outputs, *kernel, inputs]
        tensors += [[shape, weight], [[rng.choice([1, channels])], result]]
    zeros = [] if kind == "max_pool2d" else [[[1], data, 0], [[1], data if pool else weight, 0]]
    return {
        "kind": kind,
        "attrs": attrs,
        "acc": acc,
        "tensors": [*tensors, [[batch, *small, channels], result]],
        "zeros": zeros,
    }


def damage(op, rng, spirv):
    tensor = rng.choice(op["tensors"])
    fault = rng.choice(
        ["attr"] * 4 + ["dim"] * 4 + ["rank", "type", "acc", "zero", "one"] + ["unknown"] * (7 if spirv else 1)
    )
    if fault == "attr":
        numbers = rng.choice(list(op["attrs"].values()))
        numbers[rng.randrange(len(numbers))] += rng.choice([-4, -2, -1, 1, 2, 3, 20])
    elif fault == "type":
        rng.choice([tensor, *op["zeros"]])[1] = rng.choice(TYPES)
    elif fault == "acc":
        op["acc"] = rng.choice(list(ACCUMULATORS))
    elif fault == "zero" and op["zeros"]:
        rng.choice(op["zeros"])[rng.choice([0, 2, 2])] = None
    elif tensor[0] and fault == "rank":
        tensor[0] = tensor[0][1:] or [1, 1]
    elif tensor[0] and fault == "unknown" and rng.random() < 0.1:
        tensor[0] = None
    elif tensor[0] and fault == "unknown" and rng.random() < 0.8:
        tensor[0] = ["?"] * len(tensor[0])
    elif tensor[0]:
        at = rng.randrange(len(tensor[0]))
        tensor[0][at] = (
            "?" if fault == "unknown" else 1 if fault == "one" or tensor[0][at] == "?" else tensor[0][at] + 1
        )


def text(seed, spirv):
    rng = random.Random(seed)
    op = legal(rng, spirv)
    for _ in range(rng.choice([0, 1, 1, 2, 3])):
        damage(op, rng, spirv)

    def spelled(shape, dtype):
        return f"{'!spirv.arm.' * spirv}tensor<{'x'.join(map(str, ['*'] if shape is None else shape))}x{dtype}>"

    *types, result = (spelled(*tensor) for tensor in op["tensors"])
    arguments = ", ".join(f"%a{index}: {type_}" for index, type_ in enumerate(types))
    lines = []
    for shape, dtype, value in op["zeros"]:
        types.append(spelled(shape or [2], dtype))
        number = 1 if value is None else 0
        dense = f"dense<{float(number) if 'f' in dtype else number}> : {types[-1]}"
        const = f"spirv.Constant {dense}" if spirv else f'"tosa.const"() <{{values = {dense}}}> : () -> {types[-1]}'
        lines.append(f"%a{len(types) - 1} = {const}")
    operands, is_max = ", ".join(f"%a{index}" for index in range(len(types))), op["kind"] == "max_pool2d"
    if spirv:
        attrs = [f"{key} = {numbers}" for key, numbers in op["attrs"].items()]
        attrs += ["nan_mode = <Ignore>" if is_max else f"acc_type = <{ACCUMULATORS[op['acc']]}>"]
        if "conv" in op["kind"]:
            attrs.append("local_bound = false")
        lines.append(
            f"%r = spirv.Tosa.{SPIRV[op['kind']]} {', '.join(attrs)}, {operands} : {', '.join(types)} -> {result}"
        )
    else:
        attrs = [f"{key} = array<i64: {str(numbers)[1:-1]}>" for key, numbers in op["attrs"].items()]
        attrs += [f"acc_type = {op['acc']}"] * (not is_max)
        lines.append(
            f'%r = "tosa.{op["kind"]}"({operands}) <{{{", ".join(attrs)}}}> : ({", ".join(types)}) -> {result}'
        )
    head, end = ("spirv.ARM.Graph", "spirv.ARM.GraphOutputs") if spirv else ("func.func", "return")
    return "\n".join([f"{head} @main({arguments}) -> ({result}) {{", *lines, f"{end} %r : {result}", "}\n"])
