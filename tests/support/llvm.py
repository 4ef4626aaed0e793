"""LLVM's verifier for SPIR-V TOSA, from IREE's compiler."""

from iree.compiler import ir

CONTEXT = ir.Context()


def llvm_objection(text):
    try:
        ir.Module.parse(text, CONTEXT)
    except ir.MLIRError as error:
        return str(error)
    return None
