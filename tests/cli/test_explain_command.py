from click.testing import CliRunner

from whyloss.cli import main


def explain(*arguments):
    return CliRunner().invoke(main, ["explain", *arguments])


def test_a_loss_may_start_with_a_minus_sign(tmp_path):
    result = explain("-log(1/cosh(r/s))", "--constants", "s=2", "--out", str(tmp_path / "noise.md"))
    assert result.exit_code == 0 and "HyperbolicSecant" in result.output
    assert "r ~ HyperbolicSecant(0, 2)" in (tmp_path / "noise.md").read_text(encoding="utf-8")


def test_no_density_is_an_answer():
    result = explain("min(r^2, 4)")
    assert result.exit_code == 0 and "levels off at 4" in " ".join(result.output.split())


def test_bad_input_exits_with_two():
    result = explain("(y - eta)^2")
    assert result.exit_code == 2 and "does not contain r" in result.output
