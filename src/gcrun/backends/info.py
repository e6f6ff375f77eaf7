"""What a device is and what it can do. Code above the backends decides by these alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from gcrun.core.dtypes import DataType
from gcrun.core.errors import UnsupportedError

if TYPE_CHECKING:
    from gcrun.shader.compiled import Shader
    from gcrun.spirv.evaluate import Constants

DeviceKind = Literal["discrete", "integrated", "virtual", "other", "cpu"]
SIMULATOR = "sim"  # the name of its backend
# A Vulkan property that is listed among the features. Without it a driver emulates the instruction.
FAST_DOTS = "integerDotProduct4x8BitPackedSignedAccelerated"


@dataclass(frozen=True)
class Limits:
    max_workgroup_count: tuple[int, int, int]
    max_workgroup_size: tuple[int, int, int]
    max_workgroup_invocations: int
    max_shared_bytes: int
    max_storage_bindings: int
    max_storage_bytes: int  # of one binding
    max_uniform_bindings: int
    max_uniform_bytes: int
    max_push_bytes: int
    max_buffer_bytes: int  # of one allocation
    binding_alignment: int  # of a binding's offset in its buffer
    max_workgroup_subgroups: int = 0  # where a kernel asks for a subgroup size; 0: unknown
    # Of one shader. Texel buffers count as images. The defaults are the least that Vulkan allows.
    max_sampled_images: int = 16
    max_storage_images: int = 4
    max_samplers: int = 16
    max_buffer_texels: int = 65536  # of one texel buffer


class MatrixTile(NamedTuple):
    """A subgroup-scope cooperative-matrix product that the device offers."""

    m: int
    n: int
    k: int
    a: DataType
    b: DataType
    result: DataType


@dataclass(frozen=True, eq=False)
class DeviceInfo:
    """`features` holds Vulkan's feature names (shaderFloat16) and the API's extension names.

    They are all that the driver offers or has in its core, but for bounds checks that are off.
    """

    backend: str
    index: int
    name: str
    kind: DeviceKind
    vendor: str  # lower case: nvidia, amd, intel, arm, qualcomm, mesa, ...
    driver: str  # name and version
    api_version: tuple[int, int]
    limits: Limits
    features: frozenset[str]
    spirv_target: str  # the newest glslang --target-env that the device takes
    memory_bytes: int = 0  # 0: unknown
    compute_units: int = 0  # 0: unknown
    subgroup_size: int = 0  # 0: unknown, as on GLES
    subgroup_sizes: tuple[int, ...] = ()  # those that a kernel may ask for
    matrix_tiles: tuple[MatrixTile, ...] = ()
    has_timer: bool = False

    @property
    def id(self) -> str:
        """The name that `gcrun.device` and `--device` take."""
        return f"{self.backend}:{self.index}"

    @property
    def is_gpu(self) -> bool:
        return self.kind != "cpu"

    @property
    def is_simulated(self) -> bool:
        return self.backend == SIMULATOR

    def check_timing(self) -> None:
        if self.is_simulated:
            raise UnsupportedError(
                f"{self.id} is a simulator and has no timer, since its speed says nothing of a "
                "GPU's; do the timing on a real device"
            )

    def refusal(self, shader: Shader) -> str | None:
        """Which instruction of a shader it cannot run, if it can tell without a driver."""
        return None

    def check_profile(self, shader: Shader, constants: Constants) -> None:
        """Where the device is held to a profile, refuse what its limits and features cannot say."""

    def __str__(self) -> str:
        return f"{self.id} {self.name} ({self.driver})"
