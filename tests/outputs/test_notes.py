"""The note's format, and commits that are interrupted."""

import shutil
from pathlib import Path

import pytest

from vidprep import OutputError, api
from vidprep.notes.inspection import inspect_file
from vidprep.notes.note import Note
from vidprep.outputs import noted
from vidprep.outputs.noted import NotedOutput

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.usefixtures("raw")
def test_notes_of_version_2_are_read():
    shutil.copytree(SAMPLES / "notes-v2", "sample")
    (result,) = api.extract(SAMPLES / "frames-v1" / "a.mp4", "sample/frames", every=2)
    assert (result.status, result.frames) == ("skipped", 2)
    found = inspect_file("sample/out/train.csv")
    assert (found.is_as_written("train.csv"), found.note.about) == (True, {"list": "/data/train.csv"})


def write(output, text):
    with output.stage() as staged:
        staged.write_text(text)
        output.commit(staged, {"text": text})


@pytest.mark.parametrize(("dies_at", "expected"), [("file", "old"), ("final note", "new")])
def test_after_a_kill_the_note_is_that_of_the_file_which_is_there(dies_at, expected, tmp_path, monkeypatch):
    output = NotedOutput(str(tmp_path / "a.txt"))
    write(output, "old")
    write_note = Note.write

    def die(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patches:
        if dies_at == "file":
            patches.setattr(noted, "publish", die)
        else:
            patches.setattr(Note, "write", lambda note, at: write_note(note, at) if note.next else die())
        with pytest.raises(KeyboardInterrupt):
            write(output, "new")
    found = output.inspect()
    assert (found.is_whole, found.note.about["text"]) == (True, expected)
    assert (tmp_path / "a.txt").read_text() == expected
    write(output, "end")
    (tmp_path / "a.txt").write_text("own")
    with pytest.raises(OutputError, match="was changed"):
        write(output, "new")
