import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from whyloss.cli import main

LOSSES = Path(__file__).parents[2] / "examples" / "losses.py"


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def check(*arguments):
    return CliRunner().invoke(main, ["check", *arguments])


def test_different_exits_with_one():
    result = check("cross_entropy", "--loss", f"{LOSSES}:clipped_log_loss")
    assert result.exit_code == 1
    assert result.output.startswith("different") and "clipped" in result.output


def test_a_file_imports_its_neighbours_and_takes_constants(tmp_path):
    (tmp_path / "audit_neighbour.py").write_text("FACTOR = 3\n")
    (tmp_path / "mine.py").write_text(
        "from audit_neighbour import FACTOR\n\ndef loss(y, eta):\n    return FACTOR * abs(y - eta)\n"
    )
    result = check("y ~ Laplace(w @ x, b)", "--loss", f"{tmp_path / 'mine.py'}:loss", "--constants", "b=1/2")
    assert result.exit_code == 0
    assert result.output.startswith("equivalent") and "1.5 × nll" in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to check"),
        (["--loss", "losses.py"], "names no function"),
        (["--loss", "absent.py:f"], "no file absent.py"),
        (["--loss", f"{LOSSES}:logloss"], "Did you mean log_loss"),
        (["--loss", "no_such_module:f"], "ModuleNotFoundError"),
        (["--loss", f"{LOSSES}:log_loss", "--constants", "sigma"], "NAME=VALUE"),
        (["--loss", f"{LOSSES}:log_loss", "--constants", "sigma=1,sigma=2"], "twice"),
        (["--loss", f"{LOSSES}:log_loss", "--constants", "sigma=two"], "must be a number"),
    ],
)
def test_bad_input_exits_with_two(arguments, message):
    result = check("ridge", *arguments)
    assert result.exit_code == 2 and message in result.output
