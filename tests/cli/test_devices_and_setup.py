import json
import os
import subprocess
import sys

import pytest

import gcrun
from gcrun import toolchain
from gcrun.cli.main import main


def test_devices_shows_drivers_limits_and_features(tmp_path, capsys):
    assert main(["devices", "--features", "--json", str(tmp_path / "devices.json")]) == 0
    text = " ".join(capsys.readouterr().out.split())
    report = json.loads((tmp_path / "devices.json").read_text())
    assert (report["version"], report["default"]) == (1, gcrun.device().info.id)
    assert text.count("(default)") == 1
    for info, entry in zip(gcrun.devices(), report["devices"], strict=True):
        assert (entry["id"], set(entry["features"])) == (info.id, info.features)
        assert entry["limits"]["max_shared_bytes"] == info.limits.max_shared_bytes
        assert f"max_shared_bytes {info.limits.max_shared_bytes:,}" in text
        assert info.driver in text
        assert info.features <= set(text.split())


def test_devices_can_show_just_one(gc_device, capsys):
    assert main(["devices", "--device", gc_device.info.id]) == 0
    text = capsys.readouterr().out
    assert text.startswith(gc_device.info.id)
    assert text.count("max_shared_bytes") == 1


def test_a_misspelt_device_lists_the_real_ones(capsys):
    assert main(["devices", "--device", "vulcan"]) == 3
    assert gcrun.device().info.id in capsys.readouterr().err


def test_setup_says_what_will_be_used(capsys):
    assert main(["setup"]) == 0
    text = capsys.readouterr().out
    assert f"glslang {toolchain.glslang().version}" in text
    assert "vulkan:0" in text


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [(["setup", "--all"], "Install glslang-tools"), (["devices"], "Install libegl1")],
)
def test_a_machine_with_nothing_is_told_what_to_install(tmp_path, arguments, advice):
    nothing = dict.fromkeys(
        ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"),
        str(tmp_path / "absent.json"),
    )
    environment = os.environ | nothing | {"GCRUN_OFFLINE": "1", "GCRUN_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "gcrun", *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 3
    assert advice in " ".join((result.stdout + result.stderr).split())
    assert "Traceback" not in result.stderr
