from click.testing import CliRunner

from whyloss.cli import main
from whyloss.derive.distributions.catalogue import built_in


def listed(*arguments):
    return CliRunner().invoke(main, ["list", *arguments]).output


def test_a_name_comes_first_and_whole_however_it_is_spelt():
    for words in (["log-normal"], ["log", "normal"], ["LOGNORMAL"]):
        assert listed(*words).splitlines()[1] == "  LogNormal(mu, sigma)"
    output = listed("gamma")
    assert output.count("density:") == 1 and "InverseGamma" in output


def test_every_word_must_be_mentioned():
    output = listed("deviance", "0..inf")
    assert "Poisson(mu)" in output and "Tweedie" not in output and "Geometric" not in output


def test_a_brief_list_has_a_line_for_each_family():
    lines = listed("--brief").splitlines()
    assert all(sum(line.startswith(f"  {entry.name}(") for line in lines) == 1 for entry in built_in())
    assert not any(line.startswith("   ") for line in lines)
