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


def test_one_refusal_writes_nothing(tmp_path):
    (tmp_path / "mine.py").write_text("precious")
    with pytest.raises(WhylossError, match="not written by whyloss"):
        write_files({tmp_path / "new.tex": "x", tmp_path / "mine.py": "x"})
    with pytest.raises(WhylossError, match="Cannot write"):
        write_files({tmp_path / "new.tex": "x", tmp_path / "mine.py" / "inside.py": "x"})
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]
    assert (tmp_path / "mine.py").read_text() == "precious"
