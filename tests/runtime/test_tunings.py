import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from gcrun import GCError, GCWarning
from gcrun.runtime import tunings

INFO = SimpleNamespace(backend="vulkan", name="Board", driver="1.0")
PROBLEM = ("gemm", "hash", "f32", (1, 2, 3))


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("GCRUN_TUNINGS", str(tmp_path / "new" / "tunings.json"))
    return tunings.path()


def test_a_result_holds_only_for_its_own_key():
    assert tunings.lookup(INFO, *PROBLEM) is None
    before = tunings.generation()
    tunings.store(tunings.key_for(INFO, *PROBLEM), {"tile": 8}, 1e-3)
    assert tunings.generation() != before
    assert tunings.lookup(INFO, *PROBLEM) == {"tile": 8}
    for field in vars(INFO):
        assert tunings.lookup(SimpleNamespace(**{**vars(INFO), field: "other"}), *PROBLEM) is None
    for index, other in enumerate(("mine", "edited", "f16", (1, 2, 4))):
        assert tunings.lookup(INFO, *PROBLEM[:index], other, *PROBLEM[index + 1 :]) is None


def test_writers_keep_each_others_results(file):
    keys = [tunings.key_for(INFO, "gemm", "hash", "f32", (n,)) for n in range(12)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda key: tunings.store(key, {"n": key.shape[0]}, 1e-3), keys))
    assert set(tunings.read(file)) == set(keys)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 1, "entr', "not valid JSON"),
        ('{"version": 1, "entries": [7]}', "does not hold tuning results"),
        (json.dumps({"version": tunings.VERSION + 1}), "upgrade gcrun"),
    ],
)
def test_a_file_that_cannot_be_read_is_passed_over_and_kept(file, text, message):
    file.parent.mkdir()
    file.write_text(text)
    with pytest.warns(GCWarning, match=message):
        assert tunings.lookup(INFO, *PROBLEM) is None
    with pytest.raises(GCError, match=message):
        tunings.store(tunings.key_for(INFO, *PROBLEM), {}, 1e-3)
    assert file.read_text() == text
