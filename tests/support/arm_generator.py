"""Tests from Arm's own generator, for every op of TOSA 1.0 that it has: all but `custom` and those on variables.

As a script, it runs all that the generator makes for the ops named, or for every op. `--sample N` keeps a seeded N for
each op and fault, or for each op and type.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import arm
import arm_flatbuffers
import numpy as np
from needs import DEVICE

import tosa_explore as tx
from tosa_explore.dialects.tosa.target import EXTENSIONS
from tosa_explore.ir import dtypes
from tosa_explore.runtime.kernels import KERNELS

WINDOWS = ["max_pool2d", "avg_pool2d", "conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d"]
OTHERS = sorted({*KERNELS, "cond_if", "const", "while_loop"} - set(WINDOWS))
AS_ARM_HOLDS = {"bfloat16": "V2", "float8_e4m3fn": "V1", "float8_e5m2": "uint8"}
NEWER = re.compile(r"(gather|scatter)_\w+_b_")
"""The generator makes these for TOSA 1.0, which has them only from version 1.1."""
EXPECTED = re.compile(r"cast has no `input_unsigned`, so|takes a concat of \(i16\)")
"""The findings on legal tests. Arm's translator writes that attribute of TOSA 1.1, and tosa-opt refuses that concat."""


def _by_fault(planned):
    return planned.errorName


def _by_type(planned):
    return str(planned.dtypeOrListOnCreation), by_kind_of_values(planned)


def by_kind_of_values(planned):
    """A test of NaN and other special values alone would pass a kernel with any sign and any scale."""
    return "_fs" in planned.name()


def _generator(folder, options):
    library = arm.tool("..") / "tosa_reference_model" / "libtosa_reference_generate_lib.so"
    from tosa_tools.generator import tosa_verif_build_tests as command

    words = ["-o", folder, "--seed", "1", "--generate-lib-path", library]
    words += ["--extension", *(f"tosa-ext-{name}" for name in EXTENSIONS), *options]
    return command.TosaTestGen(command.parseArgs(list(map(str, words))), command._get_tosa_version("1.0.2"))


def _planned(generator, op, kind):
    from tosa_tools.generator.tosa_test_select import TosaTestSelect

    given = generator.args
    return [
        planned
        for entry in generator.TOSA_OP_LIST
        if generator.getOperatorNameStr(entry) == op
        for planned in generator.genOpTestList(entry, given.target_shapes, given.target_ranks, testType=kind)
        if TosaTestSelect(planned).isSupported(given.profile, given.extension) and not NEWER.match(planned.name())
    ]


def generate(folder, ops, kind, *options, sample=None, by=None):
    """The folders of all the tests, or of a seeded `sample` of those that are alike `by` some key."""
    by = by or (_by_fault if kind == "negative" else _by_type)
    generator = _generator(folder, options)
    for op in ops:
        halves_a_size = (op, kind) == ("concat", "negative")  # thrice, and the generator fails if that makes it 0
        generator.args.tensor_shape_range = [8, 12] if halves_a_size else [1, 12]
        alike = defaultdict(list)
        for planned in _planned(generator, op, kind):
            alike[by(planned)].append(planned)
        for group in alike.values():
            for planned in random.Random(op).sample(group, min(sample or len(group), len(group))):
                assert generator.serializeTest(planned), planned.name()
    return sorted(path.parent for path in Path(folder).glob("*/*/desc.json"))


def description_of(test):
    return json.loads((test / "desc.json").read_text())


def op_of(test):
    return re.sub(r"_([\dx]+|const|binary)$", "", test.parent.name)  # a convolution's folder ends in its kernel


def fault_of(test):
    return description_of(test)["test_details"]["ERRORIF"]


def translated(test):
    """A legal test as today's MLIR, in the spelling of Arm's translator."""
    command = [arm.tool("tosa-translate"), "--deserialize", test / "test.tosa"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


_FAULTS = {
    "axis": "AxisLargerRank AxisSmallerZero",
    "bias": "ConvBiasShapeMismatch",
    "broadcast": "BroadcastShapesMismatch",
    "clamp-range": "MaxSmallerMin",
    "condition": "CondGraphOutputNotMatchingBool CondGraphOutputShapeNotSizeOne CondIfCondNotMatchingBool "
    "CondIfCondShapeNotSizeOne",
    "dimension-mismatch": "ConcatInputDimMismatch ConcatInputRankMismatch FFTInputShapeMismatch",
    "negative-pad": "PadSmallerZero",
    "not-positive": "DilationSmallerOne KernelSmallerOne ScaleSmallerEqualZero StrideSmallerOne",
    "operand-count": "ConcatNoInputList WrongOutputList",
    "operand-count outdated": "WrongInputList",  # some ops had one operand fewer before TOSA 1.0
    "pad-too-large crop-too-deep": "PadLargerEqualKernel",
    "permutation": "IndexOutsideBounds IndexUsedTwice",
    "power-of-two": "KernelNotPowerOfTwo",
    "rank": "RescalePerChannelRank0",
    "rank level": "WrongRank",
    "rank result-shape": "RankMismatch",
    "region-mismatch": "CondIfInputListElseGraphMismatch CondIfInputListThenGraphMismatch "
    "CondIfOutputListElseGraphMismatch CondIfOutputListThenGraphMismatch InputListBodyGraphInputMismatch "
    "InputListBodyGraphOutputMismatch InputListCondGraphMismatch InputListOutputListMismatch",
    "remainder": "ConvOutputShapeNonInteger PoolingOutputShapeNonInteger ResizeOutputShapeNonInteger",
    "rescale-mode": "RescaleI32InputOutputUnsigned RescaleI32InputUnsigned RescaleI32OutputInputUnsigned "
    "RescaleI32OutputUnsigned RescaleI48InputOutputUnsigned RescaleI48InputUnsigned "
    "RescaleInputUnsignedOutputUnsigned ScaleNotTrue ScaleTrue",
    "resize-range": "BorderLargerEqualMax BorderSmallerMin MaxDimExceeded OffsetLargerEqualMax OffsetSmallerMin "
    "ScaleDLargerMax ScaleNLargerMax",
    "result-shape": "ArgmaxOutputRankMismatch ArgmaxOutputShapeMismatch BatchMismatch ChannelMismatch "
    "ConcatShapeSumMismatch DimensionMismatch FFTOutputShapeMismatch PadOutputShapeMismatch "
    "PoolingOutputShapeMismatch ResizeOutputShapeMismatch ShapeOfAxisNotOne SizeOutputShapeMismatch "
    "TensorSizeInputOutputMismatch TileMultiplesOutputShapeMismatch TransposePermsOutputShapeMismatch",
    "result-shape empty-tensor": "ConvOutputShapeMismatch",
    "shape": "InputRank1WrongRank InputSizeStartLengthMismatch",
    "slice-range": "StartSizeOutsideBounds StartSmallerZero",
    "slice-range outdated": "SizeSmallerEqualZero",  # a size of -1 meant all that is left
    "zero-point": "InputZeroPointNotZero OutputZeroPointNotZero U16InputZeroPointNotValid U16OutputZeroPointNotValid "
    "WeightZeroPointNotZero",
}
REASONS = {fault: set(codes.split()) for codes, faults in _FAULTS.items() for fault in faults.split()}
"""For each of Arm's names for a fault, the codes of which we must give one."""


def _refused_by_tosa_opt(results):
    """Of the results that are `ok`, by name, those that strict tosa-opt refuses with the extensions that they name."""
    groups = defaultdict(dict)
    for name, result in results.items():
        if result.ok:
            groups[tuple(result.extensions)][name] = result.to_mlir()
    return [
        f"{name}: {objection}"
        for extensions, texts in groups.items()
        for name, objection in zip(texts, arm.objections(list(texts.values()), extensions))
        if objection
    ]


def negative_failures(tests, counts):
    """The ERROR_IF tests that we do not reject for their reason, or that we repair into what tosa-opt refuses."""
    failures, repaired = [], {}
    for test, text in zip(tests, arm_flatbuffers.as_mlir([test / "test.tosa" for test in tests]), strict=True):
        if text is None:
            counts["ERROR_IF tests that MLIR cannot express"] += 1
            continue
        counts["ERROR_IF tests"] += 1
        verdict = tx.verify(text)
        found = {each.code for each in verdict.blockers}
        if not REASONS.get(fault_of(test), set()) & found:
            failures.append(f"{test.name}: {sorted(found)}")
        if (result := tx.legalize(verdict)).ok:
            repaired[test.name] = result
    counts["ERROR_IF tests repaired"] += len(repaired)
    return failures + _refused_by_tosa_opt(repaired)


def positive_failures(tests, counts):
    """The legal tests in which we find a fault, write what tosa-opt refuses, or compute what Arm's checker refuses."""
    failures, results = [], {}
    for test in tests:
        counts["positive tests"] += 1
        verdict = tx.verify(translated(test))
        results[test.name] = result = tx.legalize(verdict)
        findings = [each for each in verdict.diagnostics if not EXPECTED.search(each.message)]
        if findings or not result.ok:
            failures.append(f"{test.name}: {(findings or result.blockers)[0]}")
        elif not _complies(test, result):
            failures.append(f"{test.name}: Arm's checker refuses our result")
    return failures + _refused_by_tosa_opt(results)


def _complies(test, result):
    """Whether Arm's checker accepts our output: integers bit for bit, floats within the specification's bounds."""
    from tosa_tools.checker.verifier import VerifierLibrary

    description = description_of(test)
    inputs = []
    for value, name in zip(result.graph.inputs, description["ifm_file"], strict=True):
        raw, dtype = (test / name).read_bytes(), dtypes.to_numpy(value.dtype)
        inputs.append(np.frombuffer(raw[len(raw) - value.size * dtype.itemsize :], dtype).reshape(value.shape))
    results = tx.run(result, inputs, device=DEVICE)
    compliance = description["meta"].get("compliance")
    exact = results[0].dtype.kind in "ib" and not dtypes.is_float(result.graph.inputs[0].dtype if inputs else "i8")
    exact = exact and "inexactround" not in result.extensions
    command = [arm.tool("tosa_reference_model"), "--test_desc", test / "desc.json"]
    subprocess.run(command if exact else [*command, "--precise_mode=1"], check=True, capture_output=True)
    checker = VerifierLibrary(arm.tool("..") / "tosa_reference_model" / "libtosa_reference_verify_lib.so")

    def accepted(ours, name, file):
        if exact:
            return (test / file).read_bytes().endswith(ours.tobytes())
        bounds = test / f"bounds_{file}"
        held = np.array(ours).view(AS_ARM_HOLDS.get(ours.dtype.name, ours.dtype))
        return checker.verify_data(
            name, compliance, held, np.load(test / file), np.load(bounds) if bounds.exists() else None
        )

    return all(accepted(*each) for each in zip(results, description["ofm_name"], description["ofm_file"], strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=[*WINDOWS, *OTHERS])
    parser.add_argument("--sample", type=int, metavar="N")
    parser.add_argument("--only", choices=["negative", "positive"])
    arguments = parser.parse_args()
    counts, failures = Counter(), []
    for kind, judge in (("negative", negative_failures), ("positive", positive_failures)):
        for op in arguments.ops if arguments.only in (None, kind) else ():
            with tempfile.TemporaryDirectory() as folder:
                failures += judge(generate(folder, [op], kind, sample=arguments.sample), counts)
    print(*failures, *(f"{count:,} {what}" for what, count in counts.items()), f"{len(failures)} failures", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
