module {
  func.func @main(%arg0: tensor<2xf32> {tosa_explore.name = "x"}) -> (tensor<2xf32> {tosa_explore.name = "output_0"}) {
    %0 = "tosa.const"() <{values = dense<2.0> : tensor<f32>}> : () -> tensor<f32>
    %1 = "tf.Mul"(%arg0, %0) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32> loc("mul")
    %2 = "tf.Identity"(%1) : (tensor<2xf32>) -> tensor<2xf32> loc("Identity")
    return %2 : tensor<2xf32>
  }
}
