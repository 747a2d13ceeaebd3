import os

import pytest

from whyloss import WhylossError
from whyloss.codegen.output_files import write_files


@pytest.mark.parametrize("name", ["a.py", "a.tex", "a.md", "a.pdf"])
def test_only_our_own_unedited_files_are_replaced(tmp_path, name):
    path = tmp_path / name
    write_files({path: "first\n"})
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))  # as a checkout on Windows leaves it
    write_files({path: "second\n"})
    path.write_text(path.read_text().replace("second", "edited"))
    with pytest.raises(WhylossError, match="was edited"):
        write_files({path: "third\n"})
    write_files({path: "third\n"}, force=True)
    assert path.read_text().startswith("third")
    assert list(tmp_path.iterdir()) == [path]


def test_one_refusal_writes_nothing(tmp_path):
    (tmp_path / "mine.py").write_text("precious")
    with pytest.raises(WhylossError, match="not written by whyloss"):
        write_files({tmp_path / "new.tex": "x", tmp_path / "mine.py": "x"})
    with pytest.raises(WhylossError, match="Cannot write"):
        write_files({tmp_path / "new.tex": "x", tmp_path / "mine.py" / "inside.py": "x"})
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]
    assert (tmp_path / "mine.py").read_text() == "precious"


@pytest.mark.parametrize("failure", [PermissionError(13, "Permission denied"), KeyboardInterrupt()])
@pytest.mark.parametrize("locked", ["a.tex", "a.pdf", "a.py"])
def test_a_file_that_cannot_be_replaced_leaves_all_as_they_were(tmp_path, monkeypatch, locked, failure):
    old = [tmp_path / name for name in ("a.tex", "a.pdf", "a.py")]
    write_files(dict.fromkeys(old, "old"))
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in tmp_path.iterdir()}
    replace = os.replace

    def replace_unless_locked(source, target):
        if target.name == locked:
            raise failure
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_unless_locked)
    with pytest.raises((WhylossError, KeyboardInterrupt)) as caught:
        write_files(dict.fromkeys([tmp_path / "new" / "deep" / "a.md", *old], "new"))
    assert caught.value is failure or f"{locked}: Permission denied" in str(caught.value)
    assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in tmp_path.iterdir()} == before
