"""One number in every element."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gcrun.core.tensor_info import TensorInfo, info_with
from gcrun.core.tensor_spec import TensorSpec
from gcrun.core.variables import Variable
from gcrun.ops.codegen.scalars import Scope, is_integer, whole_number
from gcrun.ops.elementwise.base import Pointwise


@dataclass(frozen=True)
class Fill(Pointwise):
    """It has no inputs. `name` is that of the operator which it serves."""

    _ignores_shapes = True

    name: str = "full"
    value: float | Variable = 0
    result: TensorSpec | None = None  # in a graph, which has no output to take it from

    def infer(self, inputs: Sequence[TensorInfo], output: TensorInfo | None) -> TensorInfo:
        info = output if self.result is None else info_with(self.result)
        assert info is not None
        if is_integer(info):
            whole_number(self.name, self.value, info.data_type)
        return info

    def glsl(
        self, scope: Scope, values: Sequence[str], inputs: Sequence[TensorInfo], output: TensorInfo
    ) -> str:
        return scope.element(self.name, self.value, output)
