import tosa_explore as tx

verdict = tx.verify("%0 = tosa.exp %x : (tensor<2xf64>) -> tensor<2xf64>")
assert [each.code for each in verdict.diagnostics] == ["type"]
