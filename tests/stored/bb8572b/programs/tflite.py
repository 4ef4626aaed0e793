import tosa_explore as tx

result = tx.legalize("""
%0 = "tfl.logistic"(%x) : (tensor<8x!quant.uniform<i8:f32, 0.1:3>>) -> tensor<8x!quant.uniform<i8:f32, 0.00390625:-128>>
""")
assert [op.name for op in result.graph.ops] == ["tosa.table"] and tx.compare(result).ok
