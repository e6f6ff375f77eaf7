"""The stable surface. A name may be added here, but none may ever be taken away."""

import importlib
import pkgutil

import pytest

PUBLIC = {
    "gcrun": """
        Activation ActivationFunction CommandList CompileError ConvertPolicy DataType Device
        DeviceLostError FixedPointStage GCAbsLayer GCAbsoluteDifference GCAccessor
        GCActivationLayer GCArgMinMaxLayer GCArithmeticAddition GCArithmeticDivision
        GCArithmeticSubtraction GCBatchNormalizationLayer GCCast GCComparison GCConcatenateLayer
        GCConvolutionLayer GCDepthwiseConvolutionLayer3x3 GCDirectConvolutionLayer
        GCElementwiseMax GCElementwiseMin GCElementwisePower GCElementwiseSquaredDiff GCError
        GCExpLayer GCFloor GCFullyConnectedLayer GCGEMM GCGEMMInterleave4x4
        GCGEMMInterleaveBlocked GCGEMMLowp GCGEMMTranspose1xW GCGather GCImage GCLogLayer
        GCMeanStdDevNormalizationLayer GCNegLayer GCPReluLayer GCPadLayer GCPermute
        GCPixelWiseMultiplication GCPoolingLayer GCReduceMean GCReductionOperation
        GCReshapeLayer GCRsqrtLayer GCScale GCSelect GCSinLayer GCSoftmaxLayer GCTensor
        GCTranspose GCWarning GemmVariant Kernel OutOfMemoryError Padding QuantizationInfo
        RoundingPolicy Sampler Sketch Status TensorInfo UnsupportedError ValidRegion Workload
        bench device devices empty full fuse image ops reference tensor testing zeros
        GCNormalizationLayer
    """,
    "gcrun.ops": """
        abs absolute_diff activation add argmax argmin avg_pool2d batch_norm broadcast_to cast
        concat conv2d cos div equal erf exp floor gemm gemmlowp greater greater_equal
        interleave4x4 interleave_blocked layer_norm less less_equal local_response_norm log
        max max_pool2d maximum
        mean min minimum mul neg not_equal pad permute pow prelu reshape resize rms_norm rsqrt
        sigmoid silu sin softmax sqrt squared_diff sub sum take transpose transpose1xw where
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
        abs absolute_diff activation add argmax argmin avg_pool2d batch_norm broadcast_to cast
        concat conv2d cos dequantize div equal erf exp floor gemm gemmlowp greater greater_equal
        interleave4x4 interleave_blocked layer_norm less less_equal local_response_norm log
        max max_pool2d maximum
        mean min minimum mul neg not_equal pad permute pow prelu quantize reshape resize
        rms_norm rsqrt sigmoid silu sin softmax sqrt squared_diff sub sum take transpose
        transpose1xw where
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
