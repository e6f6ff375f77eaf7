"""Which Vulkan devices there are: the system's, then the fetched lavapipe if it is needed."""

from __future__ import annotations

import functools
import os
import threading
import typing
import warnings
from collections.abc import Mapping

from gcrun import toolchain
from gcrun.backends.info import DeviceInfo, DeviceKind
from gcrun.backends.vulkan import _native
from gcrun.backends.vulkan.adapter import Adapter
from gcrun.core.errors import GCError, GCWarning, UnsupportedError

_DRIVER_VARIABLES = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")
_LAYER = "VK_LAYER_KHRONOS_validation"
VALIDATION_MODES: Mapping[str, Mapping[str, str]] = {
    "standard": {"VK_LAYER_VALIDATE_SYNC": "1", "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1"},
    "gpu": {
        "VK_LAYER_GPUAV_ENABLE": "1",
        "VK_LAYER_GPUAV_FORCE_ON_ROBUSTNESS": "0",
        "VK_LAYER_GPUAV_POST_PROCESS_DESCRIPTOR_INDEXING": "0",
        "VK_LAYER_GPUAV_SHADER_SANITIZER": "0",  # it objects to values that a shader discards
        "VK_LAYER_VALIDATE_CORE": "0",
    },
}
_lock = threading.RLock()


def list_devices() -> list[DeviceInfo]:
    return [adapter.info(index) for index, adapter in enumerate(adapters())]


def adapters(validation: str | None = None) -> list[Adapter]:
    """The usable devices, best first. The order is the same with and without the layer."""
    with _lock:
        return _adapters(validation)


@functools.cache
def _adapters(validation: str | None) -> list[Adapter]:
    problems: list[str] = []
    found = _enumerate({}, validation, problems)
    if pinned := next((name for name in _DRIVER_VARIABLES if os.environ.get(name)), None):
        problems.append(f"{pinned} allows only {os.environ[pinned]}")
    else:
        found += _fetched_lavapipe(found, validation, problems)
    if not found:
        raise UnsupportedError(
            f"no usable Vulkan driver ({'; '.join(problems)}). Install your GPU's driver or "
            "mesa-vulkan-drivers, or run `gcrun setup`"
        )
    ranks = typing.get_args(DeviceKind)
    return sorted(found, key=lambda adapter: (ranks.index(adapter.kind), _is_outdated(adapter)))


def _is_outdated(adapter: Adapter) -> bool:
    """Software drivers from before cooperative matrices are several times slower and cap loops."""
    return adapter.kind == "cpu" and "VK_KHR_cooperative_matrix" not in adapter.extensions


def _fetched_lavapipe(
    system: list[Adapter], validation: str | None, problems: list[str]
) -> list[Adapter]:
    if any(adapter.kind == "cpu" and not _is_outdated(adapter) for adapter in system):
        return []
    try:
        manifest = toolchain.lavapipe(fetch=all(map(_is_outdated, system)))
    except UnsupportedError as error:
        if not system:
            raise
        if not toolchain.offline():
            warnings.warn(f"using the system's older driver: {error}", GCWarning, stacklevel=1)
        return []
    if manifest is None:
        return []
    return _enumerate(dict.fromkeys(_DRIVER_VARIABLES, str(manifest)), validation, problems)


def _enumerate(
    variables: Mapping[str, str], validation: str | None, problems: list[str]
) -> list[Adapter]:
    loader = toolchain.vulkan_loader()
    if validation:
        variables = {
            **variables,
            **VALIDATION_MODES[validation],
            "VK_LAYER_PATH": str(toolchain.validation_layer()),
            "VK_LAYER_DEBUG_ACTION": "VK_DBG_LAYER_ACTION_IGNORE",
            "VK_LAYER_ENABLE_MESSAGE_LIMIT": "0",
        }
    try:
        with toolchain.environment(variables):
            # A layer that is asked for by name and does not load fails this call.
            instance = _native.Instance(loader, [_LAYER] if validation else [])
    except GCError as error:
        problems.append(str(error))
        return []
    found = [Adapter(instance, at, validation == "gpu") for at in range(instance.device_count())]
    instance.take_messages()  # the layer's remarks on its own settings
    if not any(adapter.is_usable for adapter in found):
        problems.append("no device has Vulkan 1.1 and a compute queue")
    return [adapter for adapter in found if adapter.is_usable]
