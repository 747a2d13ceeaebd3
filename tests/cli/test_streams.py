"""The commands in a pipeline."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from whyloss.cli import main


@pytest.mark.parametrize(
    "arguments, status, written",
    [
        (["derive", "coin"], 0, ["coin.py", "coin.tex"]),
        (["explain", "abs(r)", "--out", "noise.md"], 0, ["noise.md"]),
        (["derive", "coin", "--no-such-flag"], 2, []),
    ],
)
def test_a_closed_pipe_changes_neither_the_files_nor_the_status(tmp_path, arguments, status, written):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = subprocess.run([sys.executable, "-m", "whyloss", *arguments], stdout=pipe, stderr=pipe, cwd=tmp_path)
    assert done.returncode == status and sorted(os.listdir(tmp_path)) == written


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_names_survive_a_stream_that_is_not_utf8(tmp_path, encoding):
    path = tmp_path / "data.csv"
    path.write_text("y,温度\n1,1\n3,2\n4,3\n", encoding="utf-8")

    def run(*flags):
        return CliRunner(encoding).invoke(main, ["fit", "least_squares", "--data", str(path), *flags])

    assert "w[温度]" in run().stdout_bytes.decode()
    assert "w[温度]" in json.loads(run("--json").stdout_bytes.decode(encoding))["names"]
    assert "温度" in run("--bind", "x=absent").stderr_bytes.decode()
