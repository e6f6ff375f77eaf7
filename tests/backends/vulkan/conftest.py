import contextlib
import dataclasses

import pytest

import gcrun
from gcrun.backends.vulkan import VulkanBackend, discovery


@pytest.fixture(scope="session")
def vulkan():
    return gcrun.device("vulkan")


@pytest.fixture
def open_private(vulkan):
    """Opens the device again. Keywords change its info: a "discrete" kind stages its transfers."""

    def open_private(*, validation=None, **changes):
        adapter = vulkan.internal.backend._adapter
        if validation:
            try:
                adapter = discovery.adapters(validation)[vulkan.info.index]
            except gcrun.UnsupportedError as error:
                pytest.skip(str(error))
        backend = VulkanBackend(adapter, dataclasses.replace(vulkan.info, **changes))
        return stack.enter_context(contextlib.closing(gcrun.Device(backend)))

    with contextlib.ExitStack() as stack:
        yield open_private
