import tosa_explore as tx

op = """%0 = "tosa.max_pool2d"(%x) {kernel = [2, 2], pad = [0, 0, 0, 0], stride = [2, 2]}
            : (tensor<1x60x59x5xf32>) -> tensor<1x30x29x5xf32>"""
assert tx.verify(op).diagnostics[0].code == "remainder"    # a stride of 2 leaves one of the 59 columns over
tx.legalize(op).save("repaired.mlir")
tx.shrink(op).save("bug.mlir")      # and bug.npz
