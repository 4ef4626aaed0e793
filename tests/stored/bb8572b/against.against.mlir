module {
  func.func @main(%arg0: tensor<1x12x12x2xf32> {tosa_explore.name = "photo"}) -> (tensor<1x1x1x2xf32> {tosa_explore.name = "max_pool"}) {
    %0 = "tosa.const"() <{values = dense<[[[[0.019209325, 0.41507143], [-0.1286838, -0.0011388063]], [[0.0664528, 0.34409624], [0.011214793, -0.43525532]]], [[[-0.23385033, -0.48181242], [-0.38369656, 0.59612256]], [[-0.076598704, 0.095965564], [-0.03387499, 0.17693609]]]]> : tensor<2x2x2x2xf32>}> : () -> tensor<2x2x2x2xf32>
    %1 = "tosa.const"() <{values = dense<[0.07098766, 0.024792181]> : tensor<2xf32>}> : () -> tensor<2xf32>
    %2 = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
    %3 = "tosa.conv2d"(%arg0, %0, %1, %2, %2) <{acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}> : (tensor<1x12x12x2xf32>, tensor<2x2x2x2xf32>, tensor<2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x6x6x2xf32> loc("twice")
    %4 = "tosa.const_shape"() <{values = dense<[0, 0, 1, 0, 0, 1, 0, 0]> : tensor<8xindex>}> : () -> !tosa.shape<8>
    %5 = "tosa.pad"(%3, %4, %2) : (tensor<1x6x6x2xf32>, !tosa.shape<8>, tensor<1xf32>) -> tensor<1x7x7x2xf32> loc("zero_padding2d")
    %6 = "tosa.const_shape"() <{values = dense<[0, 0, 0, 0]> : tensor<4xindex>}> : () -> !tosa.shape<4>
    %7 = "tosa.const_shape"() <{values = dense<[1, 6, 6, 2]> : tensor<4xindex>}> : () -> !tosa.shape<4>
    %8 = "tosa.slice"(%5, %6, %7) : (tensor<1x7x7x2xf32>, !tosa.shape<4>, !tosa.shape<4>) -> tensor<1x6x6x2xf32> loc("twice")
    %9 = "tosa.conv2d"(%8, %0, %1, %2, %2) <{acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}> : (tensor<1x6x6x2xf32>, tensor<2x2x2x2xf32>, tensor<2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x3x3x2xf32> loc("twice")
    %10 = "tosa.const"() <{values = dense<[[[[0.39001417, 1.0236603]]], [[[-1.0242424, 1.1792952]]]]> : tensor<2x1x1x2xf32>}> : () -> tensor<2x1x1x2xf32>
    %11 = "tosa.const"() <{values = dense<0.0> : tensor<2xf32>}> : () -> tensor<2xf32>
    %12 = "tosa.conv2d"(%9, %10, %11, %2, %2) <{acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}> : (tensor<1x3x3x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x3x3x2xf32> loc("base/inner")
    %13 = "tosa.sigmoid"(%12) : (tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32> loc("base/inner")
    %14 = "tosa.const"() <{values = dense<1.0> : tensor<1x1x1x1xf32>}> : () -> tensor<1x1x1x1xf32>
    %15 = "tosa.add"(%13, %14) : (tensor<1x3x3x2xf32>, tensor<1x1x1x1xf32>) -> tensor<1x3x3x2xf32> loc("net")
    %16 = "tosa.const_shape"() <{values = dense<[1, 2, 2, 2]> : tensor<4xindex>}> : () -> !tosa.shape<4>
    %17 = "tosa.slice"(%15, %6, %16) : (tensor<1x3x3x2xf32>, !tosa.shape<4>, !tosa.shape<4>) -> tensor<1x2x2x2xf32> loc("net")
    %18 = "tosa.max_pool2d"(%17) <{kernel = array<i64: 2, 2>, nan_mode = #tosa.nan_mode<IGNORE>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}> : (tensor<1x2x2x2xf32>) -> tensor<1x1x1x2xf32> loc("net")
    return %18 : tensor<1x1x1x2xf32>
  }
}

// Written by tosa_explore, sha256 c998bda91f9af2f980cf79ed72ba3e62f7d1b1fb9750e27ef1dccbc0741e80b7
