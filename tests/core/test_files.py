from pathlib import Path

import pytest

from gcrun import GCError
from gcrun.core.documents import read_document
from gcrun.core.files import write_atomically, write_file


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path, monkeypatch):
    path = tmp_path / "new folder" / "file"
    write_atomically(path, b"old")

    def run_out(draft, _):
        draft.touch()
        raise OSError("no space")

    monkeypatch.setattr(Path, "write_bytes", run_out)
    with pytest.raises(OSError, match="no space"):
        write_atomically(path, b"new")
    assert [(each, each.read_bytes()) for each in path.parent.iterdir()] == [(path, b"old")]


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(GCError, match=r"cannot write .*: Is a directory"):
        write_file(tmp_path, b"")


def test_a_write_goes_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to("file")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_document_is_read_in_any_unicode_encoding(tmp_path, encoding):
    (tmp_path / "f").write_text('{"version": 1, "name": "é"}', encoding)
    assert read_document(tmp_path / "f", "things", 2)["name"] == "é"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"version": 3}', "upgrade gcrun"),
        (b'{"version": true}', "no format version"),
        (b"[1]", "no format version"),
        (b'{\n"version"', "line 2"),
        (b"\xff\xff\xff", "not valid JSON"),
    ],
)
def test_other_documents_are_refused(tmp_path, content, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(GCError, match=message):
        read_document(tmp_path / "f", "things", 2)
