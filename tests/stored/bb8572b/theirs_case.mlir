// [mismatch] The other TOSA goes wrong at its tosa.sigmoid on line 16. 18 of 18 elements differ. At [0, 0, 0, 0] TensorFlow has -0.0479104966 and theirs has 0.488015503; they may differ by 9.9e-06.
module {
  func.func @main(%arg0: tensor<1x3x3x1xf32> {tosa_explore.name = "input_0"}) -> (tensor<1x3x3x1xf32> {tosa_explore.name = "output_0"}) {
    %0 = "tosa.sigmoid"(%arg0) : (tensor<1x3x3x1xf32>) -> tensor<1x3x3x1xf32> loc("base/inner")
    return %0 : tensor<1x3x3x1xf32>
  }
}
