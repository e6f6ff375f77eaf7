import pytest

from gcrun import toolchain


@pytest.fixture(autouse=True)
def no_earlier_results(tmp_path, monkeypatch):
    """A cache folder without tuning results, which shares the real one's tools and shaders."""
    real, cache = toolchain.cache_dir(), tmp_path / "cache"
    cache.mkdir()
    for name in ("toolchain", "shaders"):
        if (real / name).exists():
            (cache / name).symlink_to(real / name)
    monkeypatch.setenv("GCRUN_CACHE_DIR", str(cache))
    monkeypatch.delenv("GCRUN_TUNINGS", raising=False)
