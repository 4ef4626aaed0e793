module {
  func.func @main(%arg0: tensor<1x12x12x2xf32> {tosa_explore.name = "photo"}) -> (tensor<1x1x1x2xf32> {tosa_explore.name = "max_pool"}) {
    %0 = "tosa.const"() <{values = dense<[[[[0.019209325, -0.23385033], [0.41507143, -0.48181242]], [[-0.1286838, -0.38369656], [-0.0011388063, 0.59612256]]], [[[0.0664528, -0.076598704], [0.34409624, 0.095965564]], [[0.011214793, -0.03387499], [-0.43525532, 0.17693609]]]]> : tensor<2x2x2x2xf32>}> : () -> tensor<2x2x2x2xf32>
    %1 = "tf.Conv2D"(%arg0, %0) {data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "VALID", strides = [1, 2, 2, 1], use_cudnn_on_gpu = true} : (tensor<1x12x12x2xf32>, tensor<2x2x2x2xf32>) -> tensor<1x6x6x2xf32> loc("twice")
    %2 = "tosa.const"() <{values = dense<[0.07098766, 0.024792181]> : tensor<2xf32>}> : () -> tensor<2xf32>
    %3 = "tosa.const"() <{values = dense<[1, 1, 1, 2]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %4 = "tf.Reshape"(%2, %3) : (tensor<2xf32>, tensor<4xi32>) -> tensor<1x1x1x2xf32> loc("twice")
    %5 = "tf.Squeeze"(%4) {squeeze_dims = [0, 1, 2]} : (tensor<1x1x1x2xf32>) -> tensor<2xf32> loc("twice")
    %6 = "tf.BiasAdd"(%1, %5) {data_format = "NHWC"} : (tensor<1x6x6x2xf32>, tensor<2xf32>) -> tensor<1x6x6x2xf32> loc("twice")
    %7 = "tosa.const"() <{values = dense<[[0, 0], [1, 0], [0, 1], [0, 0]]> : tensor<4x2xi32>}> : () -> tensor<4x2xi32>
    %8 = "tf.Pad"(%6, %7) : (tensor<1x6x6x2xf32>, tensor<4x2xi32>) -> tensor<1x7x7x2xf32> loc("zero_padding2d")
    %9 = "tf.Conv2D"(%8, %0) {data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "VALID", strides = [1, 2, 2, 1], use_cudnn_on_gpu = true} : (tensor<1x7x7x2xf32>, tensor<2x2x2x2xf32>) -> tensor<1x3x3x2xf32> loc("twice")
    %10 = "tf.Reshape"(%2, %3) : (tensor<2xf32>, tensor<4xi32>) -> tensor<1x1x1x2xf32> loc("twice")
    %11 = "tf.Squeeze"(%10) {squeeze_dims = [0, 1, 2]} : (tensor<1x1x1x2xf32>) -> tensor<2xf32> loc("twice")
    %12 = "tf.BiasAdd"(%9, %11) {data_format = "NHWC"} : (tensor<1x3x3x2xf32>, tensor<2xf32>) -> tensor<1x3x3x2xf32> loc("twice")
    %13 = "tosa.const"() <{values = dense<[[[[0.39001417, -1.0242424], [1.0236603, 1.1792952]]]]> : tensor<1x1x2x2xf32>}> : () -> tensor<1x1x2x2xf32>
    %14 = "tf.Conv2D"(%12, %13) {data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "VALID", strides = [1, 1, 1, 1], use_cudnn_on_gpu = true} : (tensor<1x3x3x2xf32>, tensor<1x1x2x2xf32>) -> tensor<1x3x3x2xf32> loc("base/inner")
    %15 = "tosa.const"() <{values = dense<0.0> : tensor<2xf32>}> : () -> tensor<2xf32>
    %16 = "tf.Reshape"(%15, %3) : (tensor<2xf32>, tensor<4xi32>) -> tensor<1x1x1x2xf32> loc("base/inner")
    %17 = "tf.Squeeze"(%16) {squeeze_dims = [0, 1, 2]} : (tensor<1x1x1x2xf32>) -> tensor<2xf32> loc("base/inner")
    %18 = "tf.BiasAdd"(%14, %17) {data_format = "NHWC"} : (tensor<1x3x3x2xf32>, tensor<2xf32>) -> tensor<1x3x3x2xf32> loc("base/inner")
    %19 = "tf.Tanh"(%18) : (tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32> loc("base/inner")
    %20 = "tosa.const"() <{values = dense<1.0> : tensor<f32>}> : () -> tensor<f32>
    %21 = "tf.AddV2"(%19, %20) : (tensor<1x3x3x2xf32>, tensor<f32>) -> tensor<1x3x3x2xf32> loc("net")
    %22 = "tf.MaxPool"(%21) {data_format = "NHWC", explicit_paddings = [], ksize = [1, 2, 2, 1], padding = "VALID", strides = [1, 2, 2, 1]} : (tensor<1x3x3x2xf32>) -> tensor<1x1x1x2xf32> loc("net")
    %23 = "tf.Identity"(%22) : (tensor<1x1x1x2xf32>) -> tensor<1x1x1x2xf32> loc("Identity")
    return %23 : tensor<1x1x1x2xf32>
  }
}
// Written by tosa_explore, sha256 1e1a2b77f2a4d181c56bdd9fc4482bccc04ef94cd63df142928af66f480ac75b
