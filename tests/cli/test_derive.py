import runpy
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from typesetting import needs_tex

from whyloss import Model, WhylossError
from whyloss.cli import main
from whyloss.cli.derive import file_stem
from whyloss.codegen.documents.formats import pdf


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, arguments)


def written(folder):
    return sorted(path.name for path in folder.iterdir())


def test_statements_become_a_document_and_a_working_module(run, tmp_path):
    result = run("derive", "y ~ Normal(w @ x, sigma)", "w ~ Normal(0, sigma_w)", "--name", "ridge", "--out", "build")
    assert result.exit_code == 0, result.output
    assert "λ = σ²/σ_w²" in result.output and "Verified" in result.output
    assert written(tmp_path / "build") == ["ridge.py", "ridge.tex"]
    solve = runpy.run_path("build/ridge.py")["solve"]
    np.testing.assert_allclose(solve([[-1.0], [0.0], [1.0]], [9.0, 10.0, 11.0], 1.0), [2 / 3])


def test_each_option_has_its_flag(run, tmp_path):
    flags = "--fragment --prefix ch1 --index superscript --goal maximize --width 30 --title T --report --quiet"
    result = run("derive", "lad", "--symbols", r"w=\beta", *flags.split())
    assert result.exit_code == 0 and "Derivation" not in result.output
    options = {"prefix": "ch1", "index": "superscript", "goal": "maximise", "width": 30, "title": "T"}
    assert (tmp_path / "lad.tex").read_text().startswith(Model.load("lad").latex(True, {"w": r"\beta"}, **options))
    assert "Every point" in (tmp_path / "lad.verification.txt").read_text(encoding="utf-8")


@needs_tex
def test_a_pdf_comes_with_its_source(run, tmp_path):
    assert run("derive", "coin", "--format", "PDF,md").exit_code == 0
    assert written(tmp_path) == ["coin.md", "coin.pdf", "coin.py", "coin.tex"]
    assert (tmp_path / "coin.pdf").read_bytes().startswith(b"%PDF")


def test_slides_are_a_file_of_their_own(run, tmp_path):
    assert run("derive", "ridge", "--format", "slides", "--sections", "result,derivation", "--halves").exit_code == 0
    assert written(tmp_path) == ["ridge-slides.tex", "ridge.py"]
    expected = Model.load("ridge").slides(sections=["result", "derivation"], halves=True)
    assert (tmp_path / "ridge-slides.tex").read_text().startswith(expected)


def test_without_an_engine_the_tex_is_still_written(run, tmp_path, monkeypatch):
    monkeypatch.setattr(pdf, "find_engine", lambda: None)
    result = run("derive", "coin", "--format", "pdf")
    assert result.exit_code == 0 and "texlive-latex-recommended" in result.stderr
    assert written(tmp_path) == ["coin.py", "coin.tex"]


def test_a_failed_verification_writes_nothing(run, tmp_path, monkeypatch):
    verify = Model.verify
    monkeypatch.setattr(Model, "verify", lambda *arguments: replace(verify(*arguments), comparisons=()))
    result = run("derive", "coin", "--out", "build")
    assert result.exit_code == 1 and "nothing was written" in result.stderr
    assert written(tmp_path) == []


def test_an_edited_file_is_kept_unless_forced(run, tmp_path):
    assert run("derive", "coin").exit_code == run("derive", "coin").exit_code == 0
    (tmp_path / "coin.py").unlink()
    with (tmp_path / "coin.tex").open("a") as file:
        file.write("my note")
    result = run("derive", "coin")
    assert result.exit_code == 2 and "--force" in result.stderr
    assert written(tmp_path) == ["coin.tex"] and (tmp_path / "coin.tex").read_text().endswith("my note")
    assert run("derive", "coin", "--force").exit_code == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--name", "../up"], "is a path"),
        (["--name", "%%"], "no usable file name"),
        (["--format", "docx"], "takes tex, pdf, md"),
        (["--format", "md", "--fragment"], "fragment"),
        (["--symbols", "p"], "NAME=LATEX"),
        (["--target", "cobol"], "cobol"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(run, tmp_path, flags, message):
    result = run("derive", "coin", *flags)
    assert result.exit_code == 2 and message in result.stderr
    assert written(tmp_path) == []


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("my-model v1.2", "my_model_v1_2"),
        ("2sls", "model_2sls"),
        ("lambda", "lambda_model"),
        ("numpy", "numpy_model"),
        ("random", "random_model"),
        ("__init__", "init_model"),
        (r"50% & \input{x}", "model_50_input_x"),
    ],
)
def test_a_name_gives_an_importable_module(name, stem):
    assert file_stem(name) == stem


@pytest.mark.parametrize("name", ["a/b", r"C:\out", r"..\up", "", "x" * 300])
def test_a_path_is_no_name(name):
    with pytest.raises(WhylossError):
        file_stem(name)


def test_collect_puts_several_models_in_one_document(run, tmp_path):
    result = run("collect", "coin", "y ~ Laplace(w @ x, b); w ~ Normal(0, s)", "--name", "notes", "--title", "My notes")
    assert result.exit_code == 0, result.output
    source = (tmp_path / "notes.tex").read_text()
    assert source.count(r"\section{") == 2 and r"\tableofcontents" in source and "My notes" in source
