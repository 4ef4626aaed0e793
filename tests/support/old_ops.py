"""TOSA ops as releases before 1.0 wrote them."""

import numpy as np

F, Q = "tensor<2x3xf32>", "tensor<2x3xi8>"


def const(name, values, type_):
    return f'%{name} = "tosa.const"() {{value = dense<{values}> : tensor<{type_}>}} : () -> tensor<{type_}>\n'


def wide(x):
    return x.astype(np.int32)


OLD = {
    "reshape": (
        f'%0 = "tosa.reshape"(%x) {{new_shape = [-1, 2]}} : ({F}) -> tensor<?x2xf32>',
        lambda x: x.reshape(3, 2),
    ),
    "slice": (
        f"%0 = tosa.slice %x {{size = array<i64: 1, -1>, start = array<i64: 1, 1>}} : ({F}) -> tensor<1x2xf32>",
        lambda x: x[1:, 1:],
    ),
    "tile": (f'%0 = "tosa.tile"(%x) {{multiples = [2, 1]}} : ({F}) -> tensor<4x3xf32>', lambda x: np.tile(x, (2, 1))),
    "transpose": (
        const("p", [1, 0], "2xi32") + f"%0 = tosa.transpose %x, %p : ({F}, tensor<2xi32>) -> tensor<3x2xf32>",
        np.transpose,
    ),
    "pad": (
        const("p", [[1, 0], [0, 0]], "2x2xi64")
        + f"%0 = tosa.pad %x, %p {{quantization_info = #tosa.pad_quant<input_zp = -5>}} : ({Q}, tensor<2x2xi64>) -> tensor<3x3xi8>",
        lambda x: np.pad(x, ((1, 0), (0, 0)), constant_values=-5),
    ),
    "pad with a value": (
        const("p", 1, "2x2xi32")
        + const("v", 2.5, "f32")
        + f"%0 = tosa.pad %x, %p, %v : ({F}, tensor<2x2xi32>, tensor<f32>) -> tensor<4x5xf32>",
        lambda x: np.pad(x, 1, constant_values=2.5),
    ),
    "mul": (f'%0 = "tosa.mul"(%x, %y) {{shift = 0 : i32}} : ({F}, tensor<3xf32>) -> {F}', np.multiply),
    "clamp": (
        f"%0 = tosa.clamp %x {{max_fp = 0.0 : f32, max_int = 300 : i64, min_fp = 0.0 : f32, min_int = -3 : i64}} : ({Q}) -> {Q}",
        lambda x: np.maximum(x, -3),
    ),
    "clamp half upgraded": (
        f"%0 = tosa.clamp %x {{min_val = -0.5 : f32, max_fp = 0.25 : f32}} : ({F}) -> {F}",
        lambda x: np.clip(x, -0.5, 0.25),
    ),
    "reluN": (
        f'%0 = "tosa.reluN"(%x) {{max_fp = 0.5 : f32, max_int = 0 : i64}} : ({F}) -> {F}',
        lambda x: np.clip(x, 0, 0.5),
    ),
    "negate": (
        f'%0 = "tosa.negate"(%x) {{quantization_info = {{input_zp = 3 : i32, output_zp = -1 : i32}}}} : ({Q}) -> {Q}',
        lambda x: np.clip(2 - wide(x), -128, 127),
    ),
    "div": (
        const("d", 2, "1xi32") + '%0 = "tosa.div"(%d, %d) : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>',
        lambda: [1],
    ),
    "reduce_prod": (
        "%0 = tosa.reduce_prod %x {axis = 1 : i32} : (tensor<3x2xf32>) -> tensor<3x1xf32>",
        lambda x: x[:, :1] * x[:, 1:],
    ),
    "matmul": (
        "%0 = tosa.matmul %x, %y {quantization_info = #tosa.matmul_quant<a_zp = 1, b_zp = 2>} : (tensor<1x2x3xi8>, tensor<1x3x2xi8>) -> tensor<1x2x2xi32>",
        lambda x, y: (wide(x) - 1) @ (wide(y) - 2),
    ),
    "fully_connected": (
        const("b", [5, 6], "2xi32")
        + f"%0 = tosa.fully_connected %x, %w, %b {{quantization_info = #tosa.conv_quant<input_zp = -128, weight_zp = 0>}} : ({Q}, {Q}, tensor<2xi32>) -> tensor<2x2xi32>",
        lambda x, w: (wide(x) + 128) @ wide(w).T + [5, 6],
    ),
    "rescale": (
        "%0 = tosa.rescale %x {double_round = false, input_zp = 128 : i32, multiplier = array<i32: 1073741824>, output_zp = 1 : i32, per_channel = false, "
        f"scale32 = true, shift = array<i8: 31>}} : (tensor<2x3x!quant.uniform<u8:f32, 0.5:128>>) -> {Q}",
        lambda x: ((wide(x) - 127) >> 1) + 1,
    ),
    "resize": (
        '%0 = tosa.resize %x {border = array<i64: 1, 0>, mode = "NEAREST_NEIGHBOR", offset = array<i64: -1, 0>, scale = array<i64: 4, 2, 1, 1>} : (tensor<1x2x3x1xf32>) -> tensor<1x4x3x1xf32>',
        lambda x: x.repeat(2, 1),
    ),
    "transpose_conv2d": (
        const("w", 1.0, "1x2x2x1xf32")
        + const("b", 0.0, "1xf32")
        + '%0 = "tosa.transpose_conv2d"(%x, %w, %b) {dilation = [1, 1], out_pad = [0, 0], out_shape = [1, 4, 4, 1], stride = [2, 2]}'
        " : (tensor<1x2x2x1xf32>, tensor<1x2x2x1xf32>, tensor<1xf32>) -> tensor<1x4x4x1xf32>",
        lambda x: x.repeat(2, 1).repeat(2, 2),
    ),
}
