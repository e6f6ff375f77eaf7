"""Host arrays to and from other libraries by DLPack. NumPy does it for every type but BF16."""

from __future__ import annotations

import ctypes
from typing import Any

import ml_dtypes
import numpy as np

from gcrun.core.dtypes import Array

CPU = (1, 0)
_UINT, _BFLOAT = 1, 4  # DLDataTypeCode
# Where that code is, in a DLManagedTensor and in a DLManagedTensorVersioned.
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def to_capsule(array: Array, **options: Any) -> Any:
    if array.dtype != ml_dtypes.bfloat16:
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _type_code(capsule).value = _BFLOAT
    return capsule


def to_array(producer: Any) -> Array:
    """The elements of anything with `__dlpack__`, which copies them here from its own device."""
    source = _HostSource(producer)
    array = np.from_dlpack(source)
    return array.view(ml_dtypes.bfloat16) if source.is_bfloat else array


class _HostSource:
    """Asks a producer for host memory, and passes BF16 off as the integers that NumPy takes."""

    is_bfloat = False

    def __init__(self, producer: Any) -> None:
        self._producer = producer

    def __dlpack__(self, **options: Any) -> Any:
        if tuple(getattr(self._producer, "__dlpack_device__", lambda: CPU)()) != CPU:
            options["dl_device"] = CPU
        capsule = self._producer.__dlpack__(**options)
        code = _type_code(capsule)
        if code.value == _BFLOAT:
            code.value, self.is_bfloat = _UINT, True
        return capsule


def _type_code(capsule: Any) -> ctypes.c_uint8:
    name = _capsule_name(capsule)
    return ctypes.c_uint8.from_address(_capsule_pointer(capsule, name) + _CODE_OFFSETS[name])
