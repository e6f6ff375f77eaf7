import os

import pytest

from gcrun.backends import disk_cache


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("GCRUN_CACHE_DIR", str(tmp_path))
    return tmp_path


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_counts_as_missing_and_is_replaced(folder, damage):
    disk_cache.store(b"key", b"pipeline")
    (path,) = files(folder)
    path.write_bytes(damage(path.read_bytes()))
    assert disk_cache.load(b"key") == b""
    disk_cache.store(b"key", b"again")
    assert disk_cache.load(b"key") == b"again"


def test_a_folder_that_cannot_be_written_keeps_nothing(folder):
    (folder / "pipelines").write_text("a file is in the way")
    disk_cache.store(b"key", b"pipeline")
    assert disk_cache.load(b"key") == b""


def test_the_size_is_bounded_and_what_was_used_last_stays(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "_FOLDERS", 1)
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 3 * 4096)
    for age, key in enumerate([b"a", b"b", b"c"]):
        disk_cache.store(key, key)
        os.utime(disk_cache._path(key), (age, age))
    disk_cache.load(b"a")
    disk_cache.store(b"d", b"d")
    disk_cache.store(b"e", bytes(3 * 4096))
    kept = [disk_cache.load(key) for key in (b"a", b"b", b"c", b"d", b"e")]
    assert kept == [b"a", b"", b"c", b"d", b""]
