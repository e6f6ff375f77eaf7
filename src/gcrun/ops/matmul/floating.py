"""GEMM in F32 and F16."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gcrun.core.arguments import as_enum, as_float32
from gcrun.core.dtypes import DataType, DataTypeLike, as_data_type
from gcrun.core.errors import GCError, Status
from gcrun.core.options import Activation, ActivationLike, as_activation
from gcrun.core.tensor_info import TensorInfo
from gcrun.ops.elementwise.epilogue import activation_epilogue
from gcrun.ops.matmul import selection
from gcrun.ops.matmul.builder import Product
from gcrun.ops.matmul.operation import MatrixProduct, ProductOperator
from gcrun.ops.matmul.problem import check_addend, shapes_of
from gcrun.ops.matmul.tilings import Kind
from gcrun.ops.matmul.variants import GemmVariant, as_variant
from gcrun.ops.operator import Output, TensorLike, call, info_of, result_info
from gcrun.ops.plan import Epilogue, Plan, binding_bytes, window
from gcrun.runtime import tunings
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor


class Precision(enum.Enum):
    FULL = "full"
    SPLIT = "split"


def kind_of(data_type: DataType) -> Kind:
    if data_type not in (DataType.F32, DataType.F16):
        cure = "; for 8-bit products use gemmlowp" if data_type.dtype.itemsize == 1 else ""
        raise GCError(f"gemm takes float32 (f32) or float16 (f16), not {data_type}{cure}")
    return Kind(data_type.value)


@dataclass(frozen=True, kw_only=True)
class Gemm(MatrixProduct):
    alpha: float
    beta: float
    activation: Activation | None
    tuning_generation: int = field(default_factory=tunings.generation)

    @property
    def name(self) -> str:
        return "gemm"

    def kind(self, a: TensorInfo) -> Kind:
        return kind_of(a.data_type)

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        a, b, *addend = inputs
        self.kind(a)
        for letter, other in zip("BC", inputs[1:], strict=False):
            if other.data_type is not a.data_type:
                raise GCError(
                    f"gemm needs one data type throughout, but A is {a.data_type} ({a.dtype}) "
                    f"and {letter} is {other.data_type} ({other.dtype})"
                )
        shape = shapes_of(self.name, a, b, self.transposes).result
        for c in addend:
            check_addend(self.name, "C", c, shape)
        return TensorInfo(shape, a.data_type)

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        epilogue = None
        if self.activation is not None:
            epilogue = activation_epilogue(self.activation, output)
        return self._plan(device, inputs, output, epilogue)

    def plan_fused(
        self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo, epilogue: Epilogue
    ) -> Plan | None:
        """With `epilogue` in place of the activation, or None if its inputs cannot be bound.

        Also None if the output's padding calls for a variant that would sum in another order.
        """
        if not output.is_dense:
            dense = TensorInfo(output.shape, output.data_type)
            if self.choose(device, inputs, output) != self.choose(device, inputs, dense):
                return None
        limits = device.info.limits
        # At worst the epilogue runs in reduce.comp, beside D, the partial sums and the addend.
        if 2 + self.has_addend + len(epilogue.inputs) > limits.max_storage_bindings or any(
            window(device, 0, 0, info.total_size).size > binding_bytes(limits)
            for info in epilogue.inputs
        ):
            return None
        return self._plan(device, inputs, output, epilogue)

    def _plan(
        self,
        device: Device,
        inputs: Sequence[TensorInfo],
        output: TensorInfo,
        epilogue: Epilogue | None,
    ) -> Plan:
        extra = epilogue.inputs if epilogue else ()
        product = Product(
            self.kind(inputs[0]),
            self.alpha,
            self.beta,
            first_scratch=len(inputs) + len(extra) + 1,
            constant_b=self.constant_b,
            epilogue=epilogue,
            epilogue_windows=tuple(
                window(device, number, 0, info.total_size)
                for number, info in enumerate(extra, len(inputs))
            ),
        )
        return self.plan_product(device, product, [*inputs, *extra], output)


def _operation(
    c: object,
    alpha: float,
    beta: float,
    transposes: tuple[bool, bool],
    constant_b: bool,
    activation: ActivationLike | None,
    variant: GemmVariant | str | None,
    precision: str,
) -> Gemm:
    beta = as_float32(beta, "beta")
    return Gemm(
        has_addend=c is not None and beta != 0,
        alpha=as_float32(alpha, "alpha"),
        beta=beta,
        transposes=(bool(transposes[0]), bool(transposes[1])),
        constant_b=bool(constant_b),
        activation=None if activation is None else as_activation(activation),
        variant=as_variant(variant),
        split_precision=as_enum(Precision, precision, "precision") is Precision.SPLIT,
    )


def _read_inputs(operation: Gemm, a: Any, b: Any, c: Any) -> list[Any]:
    """The inputs that are read. A C that beta leaves out must fit all the same."""
    if c is not None and not operation.has_addend:
        infos = [v if isinstance(v, TensorInfo) else info_of(v) for v in (a, b, c)]
        result_info(operation, infos)
    return [a, b, c] if operation.has_addend else [a, b]


def gemm(
    a: TensorLike,
    b: TensorLike,
    c: TensorLike | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: ActivationLike | None = None,
    variant: GemmVariant | str | None = None,
    precision: str = "full",
    out: Output = None,
) -> GCTensor:
    """activation(alpha * a @ b + beta * c), in F32 or F16, summed in F32.

    Batches broadcast as in NumPy. `c` is a matrix or a bias, and is not read when beta is 0.
    `precision="split"` lets F32 run on matrix units, as three F16 products.
    """
    transposes = (transpose_a, transpose_b)
    operation = _operation(c, alpha, beta, transposes, False, activation, variant, precision)
    return call(operation, _read_inputs(operation, a, b, c), out)


class GCGEMM(ProductOperator):
    """`ops.gemm` as an operator. With `constant_b`, B is packed once, by the first run."""

    @staticmethod
    def variants(
        device: DeviceLike, data_type: DataTypeLike, *, precision: str = "full"
    ) -> list[str]:
        """The names of the variants that can be forced on `device`."""
        split = as_enum(Precision, precision, "precision") is Precision.SPLIT
        return selection.runnable(as_device(device).info, kind_of(as_data_type(data_type)), split)

    @staticmethod
    def validate(
        a: TensorInfo,
        b: TensorInfo,
        c: TensorInfo | None,
        dst: TensorInfo,
        *,
        alpha: float = 1.0,
        beta: float = 1.0,
        transpose_a: bool = False,
        transpose_b: bool = False,
        constant_b: bool = False,
        activation: ActivationLike | None = None,
        variant: GemmVariant | str | None = None,
        precision: str = "full",
    ) -> Status:
        options = (alpha, beta, (transpose_a, transpose_b), constant_b, activation, variant)
        inputs = [a, b] if c is None else [a, b, c]
        return GCGEMM._validate(lambda: _operation(c, *options, precision), inputs, dst)

    def configure(
        self,
        a: GCTensor,
        b: GCTensor,
        c: GCTensor | None,
        dst: GCTensor,
        *,
        alpha: float = 1.0,
        beta: float = 1.0,
        transpose_a: bool = False,
        transpose_b: bool = False,
        constant_b: bool = False,
        activation: ActivationLike | None = None,
        variant: GemmVariant | str | None = None,
        precision: str = "full",
    ) -> None:
        options = (alpha, beta, (transpose_a, transpose_b), constant_b, activation, variant)
        operation = _operation(c, *options, precision)
        self._configure(operation, _read_inputs(operation, a, b, c), dst)
