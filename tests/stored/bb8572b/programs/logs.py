import tosa_explore as tx

log = """$ iree-compile model.mlir --iree-input-type=none
model.mlir:2:8: error: 'tosa.add' op : illegal op still exists
"""
verdict = tx.verify(log)
assert verdict.headline == "A back end out of TOSA failed: IREE. The log gives 1 finding."
assert "--iree-input-type=tosa" in verdict.blockers[0].repair
