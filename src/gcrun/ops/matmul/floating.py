"""GEMM in F32, F16 and BF16."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gcrun.core.arguments import as_enum, as_float32
from gcrun.core.dtypes import DataType, DataTypeLike, as_data_type
from gcrun.core.errors import GCError, Status
from gcrun.core.options import Activation, ActivationLike
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.variables import Variable, derived, named
from gcrun.ops.codegen.program import Node
from gcrun.ops.elementwise.activating import built_activation, split_activation
from gcrun.ops.elementwise.epilogue import build_epilogue
from gcrun.ops.matmul import selection
from gcrun.ops.matmul.operands import check_addend, has_rows, shapes_of
from gcrun.ops.matmul.operation import MatrixProduct, ProductOperator
from gcrun.ops.matmul.tilings import Kind
from gcrun.ops.matmul.variants import GemmVariant, as_variant
from gcrun.ops.operator import Output, TensorLike, call_by_signature, info_of, result_info
from gcrun.ops.plan import Epilogue, Plan, binding_bytes, window
from gcrun.runtime import tunings
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor

_ALPHA = functools.partial(as_float32, what="alpha")
_BETA = functools.partial(as_float32, what="beta")
_ROUNDS_TO_ZERO = 2.0**-150  # in F32


class Precision(enum.Enum):
    FULL = "full"
    SPLIT = "split"


def kind_of(data_type: DataType, name: str = "gemm") -> Kind:
    if not data_type.is_float or data_type.value not in [kind.value for kind in Kind]:
        is_lowp = name == "gemm" and data_type.dtype.itemsize == 1
        raise GCError(
            f"{name} takes float32 (f32), float16 (f16) or bfloat16 (bf16), not {data_type}"
            + "; for 8-bit products use gemmlowp" * is_lowp
        )
    return Kind(data_type.value)


@dataclass(frozen=True, kw_only=True)
class Gemm(MatrixProduct):
    alpha: float | Variable = 1.0
    beta: float | Variable = 1.0
    activation: Activation | None
    out_type: DataType | None = None

    @property
    def name(self) -> str:
        return "gemm"

    def kind(self, a: TensorInfo) -> Kind:
        return kind_of(a.data_type, self.name)

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        a, b, *addend = inputs
        self.kind(a)
        out_type = self.out_type or a.data_type
        if out_type not in (a.data_type, DataType.F32):
            raise GCError(f"a product of {a.data_type} gives that type or f32, not {out_type}")
        for letter, other in zip("BC", inputs[1:], strict=False):
            if other.data_type not in (a.data_type, out_type if letter == "C" else None):
                raise GCError(
                    f"gemm needs one data type throughout, but A is {a.data_type} ({a.dtype}) "
                    f"and {letter} is {other.data_type} ({other.dtype})"
                )
        shape = shapes_of(self.name, a, b, self.transposes).result
        for c in addend:
            check_addend(self.name, "C", c, shape)
        return TensorInfo(shape, out_type)

    def writes_view(self, info: TensorInfo) -> bool:
        """Columns of neighbours are the rows of the transposed product, whose B is not constant."""
        layout = info.internal.layout
        columns = layout.permuted(range(len(layout.shape) - 1))
        return has_rows(layout) or (has_rows(columns) and not self.constant_b)

    def plan(self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo) -> Plan:
        epilogue = (
            build_epilogue(Node(output), self.activation, [], {}) if self.activation else None
        )
        return self.plan_product(device, (self.alpha, self.beta), inputs, output, epilogue)

    def plan_fused(
        self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo, epilogue: Epilogue
    ) -> Plan | None:
        """With `epilogue` in place of the activation, or None if it cannot take that."""
        most = binding_bytes(device.info.limits)
        if not self.takes_epilogue(device, inputs, output, len(epilogue.inputs)) or any(
            window(device, 0, 0, info.total_size).size > most for info in epilogue.inputs
        ):
            return None
        inputs = [*inputs, *epilogue.inputs]
        return self.plan_product(device, (self.alpha, self.beta), inputs, output, epilogue)

    def takes_epilogue(
        self, device: Device, inputs: Sequence[TensorInfo], output: TensorInfo, side_inputs: int
    ) -> bool:
        """Not if the output's layout calls for a variant that would sum in another order."""
        # At worst the epilogue runs in reduce.comp, beside D, the partial sums and the addend.
        if 2 + self.has_addend + side_inputs > device.info.limits.max_storage_bindings:
            return False
        if side_inputs and not has_rows(output.internal.layout):
            return False
        dense = TensorInfo(output.shape, output.data_type)
        return output.is_dense or (
            self.choose(device, inputs, output) == self.choose(device, inputs, dense)
        )


def _signature(
    c: object,
    alpha: Any,
    beta: Any,
    transposes: tuple[bool, bool],
    constant_b: bool,
    activation: ActivationLike | None,
    variant: GemmVariant | str | None,
    precision: str,
    out_type: DataTypeLike | None,
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The options and the numbers for `_operation`. A factor of 1 is left to its default."""
    numbers = {}
    if type(alpha) is not float or alpha != 1:
        numbers["alpha"] = derived(_ALPHA, alpha)
    has_addend = c is not None
    if type(beta) is not float or beta != 1:
        numbers["beta"] = derived(_BETA, beta)
        has_addend = has_addend and not -_ROUNDS_TO_ZERO <= beta <= _ROUNDS_TO_ZERO
    function = None if activation is None else split_activation(activation, numbers)
    flags = (has_addend, bool(transposes[0]), bool(transposes[1]), bool(constant_b))
    return (flags, function, variant, precision, out_type, tunings.generation()), numbers


def _operation(
    flags: tuple[bool, bool, bool, bool],
    function: ActivationLike | None,
    variant: GemmVariant | str | None,
    precision: str,
    out_type: DataTypeLike | None,
    tuning_generation: int,
    alpha: float | Variable = 1.0,
    beta: float | Variable = 1.0,
    **parameters: Any,
) -> Gemm:
    has_addend, transpose_a, transpose_b, constant_b = flags
    return Gemm(
        has_addend=has_addend,
        alpha=alpha,
        beta=beta,
        transposes=(transpose_a, transpose_b),
        constant_b=constant_b,
        activation=built_activation(function, **parameters),
        variant=as_variant(variant),
        split_precision=as_enum(Precision, precision, "precision") is Precision.SPLIT,
        out_type=None if out_type is None else as_data_type(out_type),
        tuning_generation=tuning_generation,
    )


def _read_inputs(options: tuple[Any, ...], a: Any, b: Any, c: Any) -> list[Any]:
    """The inputs that are read. A C that beta leaves out must fit all the same."""
    if c is None:
        return [a, b]
    (has_addend, *_), *_ = options
    if has_addend:
        return [a, b, c]
    infos = [v if isinstance(v, TensorInfo) else info_of(v) for v in (a, b, c)]
    result_info(_operation(*options), infos)
    return [a, b]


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
    out_type: DataTypeLike | None = None,
    out: Output = None,
) -> GCTensor:
    """activation(alpha * a @ b + beta * c), in F32, F16 or BF16, summed in F32.

    Batches broadcast as in NumPy. `c` is a matrix or a bias, and is not read when beta is 0.
    `precision="split"` lets F32 run on matrix units, as three F16 products.
    `out_type="f32"` keeps the sums of an F16 or BF16 product unrounded; `c` may then be F32 too.
    """
    given = (alpha, beta, (transpose_a, transpose_b), False, activation, variant)
    options, numbers = _signature(c, *given, precision, out_type)
    return call_by_signature(_operation, options, numbers, _read_inputs(options, a, b, c), out)


class GCGEMM(ProductOperator):
    """`ops.gemm` as an operator. With `constant_b`, `prepare` or the first run copies B."""

    @staticmethod
    def variants(
        device: DeviceLike, data_type: DataTypeLike, *, precision: str = "full"
    ) -> list[str]:
        """The names of the variants that can be forced on `device`."""
        split = as_enum(Precision, precision, "precision") is Precision.SPLIT
        return selection.runnable(as_device(device), kind_of(as_data_type(data_type)), split)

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
        out_type: DataTypeLike | None = None,
    ) -> Status:
        def make() -> Gemm:
            given = (alpha, beta, (transpose_a, transpose_b), constant_b, activation, variant)
            options, numbers = _signature(c, *given, precision, out_type)
            return _operation(*options, **numbers)

        return GCGEMM._validate(make, [a, b] if c is None else [a, b, c], dst)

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
        out_type: DataTypeLike | None = None,
    ) -> None:
        given = (alpha, beta, (transpose_a, transpose_b), constant_b, activation, variant)
        options, numbers = _signature(c, *given, precision, out_type)
        factors: dict[str, Any] = {
            name: named(name) for name in ("alpha", "beta") if name in numbers
        }
        operation = _operation(*options, **numbers | factors)
        self._configure(operation, _read_inputs(options, a, b, c), dst, numbers)
