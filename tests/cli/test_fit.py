import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from whyloss.cli import main

DATA = ["--data", str(Path(__file__).parents[2] / "examples" / "stackloss.csv"), "--bind", "y=stack_loss"]


def run(*arguments):
    return CliRunner().invoke(main, ["fit", *map(str, arguments)])


def test_json():
    result = json.loads(run("y ~ Normal(w @ x, sigma)", *DATA, "--bind", "x=air_flow, water_temp", "--json").stdout)
    assert result["names"] == ["w[intercept]", "w[air_flow]", "w[water_temp]", "sigma"]
    assert result["estimates"]["w"] == pytest.approx([-50.3588, 0.6712, 1.2954], abs=1e-4)
    assert result["intervals"]["sigma"][0] < result["estimates"]["sigma"] < result["intervals"]["sigma"][1]


def test_numbers_alone_need_no_file():
    assert "0.199108  0.919269" in run("coin", "--bind", "k=3", "--bind", "n=5").stdout


def test_options_reach_the_fit(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text('y,"dose, mg",site,n\n1,1,10,2\n3,2,20,1\n4,3,10,1\n,4,20,1\n9,5,20,3\n2,1,20,1\n')
    options = ["--bind", "x=dose, mg,site", "--categorical", "site=20,10", "--weights", "n", "--lam", "1/2"]
    result = json.loads(run("ridge", "--data", path, *options, "--drop-missing", "--json").stdout)
    assert result["names"][1:3] == ["w[dose, mg]", "w[site=10]"]
    assert (result["dropped_rows"], result["penalty_weights"]) == (1, {"lam": 0.5})


def test_the_report_never_replaces_other_work(tmp_path):
    path = tmp_path / "fit.md"
    assert run("lad", *DATA, "--report", path).exit_code == 0 and "Fitted results" in path.read_text()
    path.write_text("mine")
    assert run("lad", *DATA, "--report", path).exit_code == 2 and path.read_text() == "mine"


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--data", "absent.csv"], "Cannot read absent.csv"),
        ([*DATA, "--bind", "x"], "NAME=VALUE"),
        ([], "y has no data"),
    ],
)
def test_bad_input_exits_with_2(arguments, message):
    result = run("lad", *arguments)
    assert result.exit_code == 2 and message in result.stderr and not result.stdout


def test_a_dash_is_standard_input():
    piped = CliRunner().invoke(main, ["fit", "lad", "--data", "-", *DATA[2:]], input=Path(DATA[1]).read_bytes())
    assert piped.exit_code == 0 and piped.stdout == run("lad", *DATA).stdout
