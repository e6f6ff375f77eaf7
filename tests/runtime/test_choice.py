import dataclasses
import types

import pytest

import gcrun
from gcrun import GCError, UnsupportedError
from gcrun.cli.main import main
from gcrun.runtime import choice


@pytest.fixture
def machine(monkeypatch):
    """Pretends that the backends have devices of the given kinds, with none open yet."""
    real = gcrun.device().info

    def machine(**kinds):
        def backend(name):
            def list_devices():
                if name not in kinds:
                    raise UnsupportedError(f"install lib{name}")
                return [
                    dataclasses.replace(real, backend=name, index=index, kind=kind)
                    for index, kind in enumerate(kinds[name])
                ]

            def open_device(index):
                info = list_devices()[index]
                return types.SimpleNamespace(info=info, close=int, sync=int, messages=list)

            return types.SimpleNamespace(
                list_devices=list_devices, open_device=open_device, provide_driver=int
            )

        has_gpu = any(kind != "cpu" for listed in kinds.values() for kind in listed)
        monkeypatch.setattr(choice, "_backend", backend)
        monkeypatch.setattr(choice, "_may_have_gpu", lambda: has_gpu)
        monkeypatch.setattr(choice, "_open", {})
        monkeypatch.delenv("GCRUN_DEVICE", raising=False)

    return machine


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (None, "vulkan:0"),
        ("gpu", "vulkan:0"),
        ("cpu", "vulkan:1"),
        ("vulkan:1", "vulkan:1"),
        (" GLES ", "gles:0"),
    ],
)
def test_names_lead_to_one_device_each(machine, name, expected):
    machine(vulkan=["discrete", "cpu"], gles=["discrete"])
    assert gcrun.device(name).info.id == expected
    assert gcrun.device(name) is gcrun.device(expected)
    assert [info.id for info in gcrun.devices()] == ["vulkan:0", "vulkan:1", "gles:0"]


def test_a_gpu_on_gles_beats_software_vulkan(machine):
    machine(vulkan=["cpu"], gles=["integrated"])
    assert gcrun.device().info.id == "gles:0"


def test_the_environment_names_the_default(machine, monkeypatch):
    machine(vulkan=["discrete"], gles=["cpu"])
    monkeypatch.setenv("GCRUN_DEVICE", "gles")
    assert (gcrun.device().info.id, gcrun.device("vulkan").info.id) == ("gles:0", "vulkan:0")
    monkeypatch.setenv("GCRUN_DEVICE", "gles:1")
    with pytest.raises(UnsupportedError, match="no device 'gles:1'"):
        gcrun.device()


@pytest.mark.parametrize(
    ("name", "hint"),
    [("gpu", ""), ("vulkan:1", ""), ("gles", ""), ("vulcan", " Did you mean 'vulkan'?")],
)
def test_a_device_that_is_not_there_is_refused_with_the_list(machine, capsys, name, hint):
    machine(vulkan=["cpu"])
    assert main(["bench", "--shape", "1x1x1", "--device", name]) == 3
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == f"error: there is no device {name!r}.{hint}"
    assert lines[2:] == [f"  {gcrun.devices()[0]}", "gles: install libgles"]


def test_no_device_at_all(machine):
    machine()
    assert gcrun.devices() == []
    with pytest.raises(UnsupportedError, match="vulkan: install libvulkan\ngles: install libgles"):
        gcrun.device()


def test_a_closed_device_opens_again(machine):
    machine(vulkan=["cpu"])
    first = gcrun.device()
    first.close()
    assert gcrun.device("vulkan") is gcrun.device() is not first


def test_a_name_is_a_string():
    with pytest.raises(GCError, match="such as 'vulkan:0', not 0"):
        gcrun.device(0)
