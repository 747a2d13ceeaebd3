import pytest
from click.testing import CliRunner

from whyloss.cli import main
from whyloss.derive.distributions.catalogue import built_in
from whyloss.derive.model.reading.law_calls import BUILT_IN_CODE
from whyloss.model_files import named_models

PARETO = '[Pareto]\ndensity = "{}/y**(alpha + 1)"\nsupport = "[1, inf)"\nparameters = {{ alpha = "positive" }}\n'


def listed(*arguments):
    result = CliRunner().invoke(main, ["list", *map(str, arguments)])
    return result.exit_code, " ".join(result.output.split())


def test_everything_is_listed():
    status, output = listed()
    assert status == 0
    for entry in built_in():
        assert f"{entry.name}({', '.join(entry.parameters)})" in output and entry.description in output
    assert all(f"{name}(" in output for name in BUILT_IN_CODE)
    assert all(arguments["statements"][0] in output for arguments in named_models().values())
    assert "y in 0..n; n in 0..inf; p in [0, 1]" in output and "Censored(D, lower=, upper=)" in output


def test_a_word_narrows_the_list():
    status, output = listed("PINBALL")
    assert status == 0 and "AsymmetricLaplace" in output and "Poisson" not in output
    status, output = listed("Poison")
    assert status == 2 and "Did you mean" in output


@pytest.mark.parametrize(
    ("numerator", "extra", "status", "shown"),
    [
        ("alpha", "", 0, "gives: the loss (α + 1) log y − log α"),
        ("alpha", 'description = "[bold]heavy[/bold] tails"', 0, "gives: [bold]heavy[/bold] tails"),
        ("2*alpha", "", 2, "integrates to 2"),
    ],
)
def test_a_users_distribution_is_checked_and_listed(tmp_path, numerator, extra, status, shown):
    (tmp_path / "own.toml").write_text(PARETO.format(numerator) + extra)
    found, output = listed("pareto", "--distributions", tmp_path / "own.toml")
    assert found == status and shown in output
