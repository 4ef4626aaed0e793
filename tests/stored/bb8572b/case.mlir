// [remainder] On width, (input + pads - window) / stride must leave no remainder: (3 + 0 + 0 - 2) / 2 leaves 1.
module {
  func.func @main(%arg0: tensor<1x1x3x1xf32> {tosa_explore.name = "input_0"}) -> (tensor<1x1x1x1xf32> {tosa_explore.name = "output_0"}) {
    %0 = "tosa.max_pool2d"(%arg0) <{kernel = array<i64: 1, 2>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 2>}> : (tensor<1x1x3x1xf32>) -> tensor<1x1x1x1xf32>
    return %0 : tensor<1x1x1x1xf32>
  }
}
