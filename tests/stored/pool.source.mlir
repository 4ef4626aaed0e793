module {
  func.func @main(%arg0: tensor<1x5x6x7x1xf32> {tosa_explore.name = "scan"}) -> (tensor<1x2x2x3x2xf32> {tosa_explore.name = "pool"}) {
    %0 = "tosa.const"() <{values = dense<[[[[[0.015684366, -0.190938]], [[0.33890438, -0.39339817]]], [[[-0.105069876, -0.3132869]], [[-0.00092983246, 0.486732]]]], [[[[0.054258466, -0.06254256]], [[0.2809534, 0.07835555]]], [[[0.009156823, -0.02765882]], [[-0.35538447, 0.14446771]]]]]> : tensor<2x2x2x1x2xf32>}> : () -> tensor<2x2x2x1x2xf32>
    %1 = "tf.Conv3D"(%arg0, %0) {data_format = "NDHWC", dilations = [1, 1, 1, 1, 1], padding = "VALID", strides = [1, 1, 1, 1, 1]} : (tensor<1x5x6x7x1xf32>, tensor<2x2x2x1x2xf32>) -> tensor<1x4x5x6x2xf32> loc("conv")
    %2 = "tosa.const"() <{values = dense<0.0> : tensor<2xf32>}> : () -> tensor<2xf32>
    %3 = "tosa.const"() <{values = dense<[1, 1, 1, 1, 2]> : tensor<5xi32>}> : () -> tensor<5xi32>
    %4 = "tf.Reshape"(%2, %3) : (tensor<2xf32>, tensor<5xi32>) -> tensor<1x1x1x1x2xf32> loc("conv")
    %5 = "tf.Squeeze"(%4) {squeeze_dims = [0, 1, 2, 3]} : (tensor<1x1x1x1x2xf32>) -> tensor<2xf32> loc("conv")
    %6 = "tf.BiasAdd"(%1, %5) {data_format = "NHWC"} : (tensor<1x4x5x6x2xf32>, tensor<2xf32>) -> tensor<1x4x5x6x2xf32> loc("conv")
    %7 = "tf.MaxPool3D"(%6) {data_format = "NDHWC", ksize = [1, 2, 2, 2, 1], padding = "VALID", strides = [1, 2, 2, 2, 1]} : (tensor<1x4x5x6x2xf32>) -> tensor<1x2x2x3x2xf32> loc("pool")
    %8 = "tf.Identity"(%7) : (tensor<1x2x2x3x2xf32>) -> tensor<1x2x2x3x2xf32> loc("Identity")
    return %8 : tensor<1x2x2x3x2xf32>
  }
}
