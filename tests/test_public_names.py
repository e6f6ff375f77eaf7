"""The stable surface. A name may be added here, but none may ever be taken away."""

import importlib
import pkgutil

import pytest

PUBLIC = {
    "gcrun": """
        GCAbsLayer GCAbsoluteDifference GCExpLayer GCFloor GCLogLayer GCNegLayer GCRsqrtLayer
        GCSinLayer GCComparison GCSelect GCConcatenateLayer GCPadLayer GCGather GCPermute
        GCImage Sampler image
        empty full zeros
        Activation ActivationFunction CommandList CompileError ConvertPolicy DataType Device
        DeviceLostError FixedPointStage GCAccessor GCActivationLayer GCArithmeticAddition
        GCArithmeticDivision GCArithmeticSubtraction GCCast GCElementwiseMax GCElementwiseMin
        GCElementwisePower GCElementwiseSquaredDiff GCError GCGEMM GCGEMMInterleave4x4
        GCGEMMInterleaveBlocked GCGEMMLowp GCGEMMTranspose1xW GCPReluLayer
        GCPixelWiseMultiplication GCReshapeLayer GCTensor GCTranspose GCWarning GemmVariant
        Kernel OutOfMemoryError Padding QuantizationInfo RoundingPolicy Sketch Status TensorInfo
        UnsupportedError ValidRegion Workload bench device devices fuse ops reference tensor
        testing
    """,
    "gcrun.ops": """
        abs cos erf exp floor log neg rsqrt sigmoid silu sin sqrt equal greater greater_equal
        less less_equal not_equal where absolute_diff concat pad take
        broadcast_to permute
        activation add cast div gemm gemmlowp interleave4x4 interleave_blocked maximum minimum
        mul pow prelu reshape squared_diff sub transpose transpose1xw
    """,
    "gcrun.testing": """
        AbsoluteTolerance BoundTolerance CheckError CheckReport Dataset Finding
        RelativeTolerance Report Tolerance ULPTolerance ValidationError WrapTolerance check
        combine compare concat dataset_names fill gemm_tolerance load_dataset make
        required_padding run_script validate validate_border validate_padding
        validate_valid_region validate_wrap zip
        conv2d_tolerance layer_norm_tolerance mean_tolerance rms_norm_tolerance softmax_tolerance
        sum_tolerance
    """,
    "gcrun.reference": """
        abs cos erf exp floor log neg rsqrt sigmoid silu sin sqrt equal greater greater_equal
        less less_equal not_equal where absolute_diff concat pad take
        broadcast_to permute
        activation add cast dequantize div gemm gemmlowp interleave4x4 interleave_blocked
        maximum minimum mul pow prelu quantize reshape squared_diff sub transpose transpose1xw
        argmax layer_norm max mean min rms_norm softmax sum
    """,
    "gcrun.bench": """
        Ceilings Timing Trial TuneResult ceilings measure tune tune_gemm tuned
    """,
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_names_are_these(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    assert all(getattr(module, member) is not None for member in module.__all__)


@pytest.mark.parametrize("name", [name for name in PUBLIC if name != "gcrun"])
def test_no_submodule_shadows_a_public_name(name):
    submodules = pkgutil.iter_modules(importlib.import_module(name).__path__)
    assert not {each.name for each in submodules} & set(PUBLIC[name].split())


def test_the_commands_are_these():
    commands = importlib.import_module("gcrun.cli.main").COMMANDS
    assert " ".join(sorted(commands)) == "bench compare compile devices run setup tune validate"


def test_importing_gcrun_and_its_pytest_plugin_loads_no_numpy(python):
    code = "import sys, gcrun.bench, gcrun.testing.plugin; print('numpy' in sys.modules)"
    assert python("-c", code).stdout == "False\n"
