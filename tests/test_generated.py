"""The committed modules, documents and gallery are what the named models give today."""

import difflib
from pathlib import Path

import pytest
from typesetting import needs_tex, overfull_lines

from whyloss import Collection, Model, WhylossError
from whyloss.model_files import named_models
from whyloss.regenerate import COMMAND, generated_files, regenerate, strays

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def models():
    return {name: Model.load(name) for name in named_models()}


@pytest.mark.slow
def test_named_models_verify_and_their_files_are_fresh(models):
    reports = {name: model.verify() for name, model in models.items()}
    assert [name for name, report in reports.items() if not report.ok] == []
    assert {name for name, report in reports.items() if report.ranges} == {"dirichlet_regression"}
    files = generated_files(models)
    differences = [f"No named model gives {path}.\n" for path in strays(ROOT, files)]
    for path, content in files.items():
        committed = (ROOT / path).read_text(encoding="utf-8") if (ROOT / path).exists() else ""
        old, new = (text.splitlines(keepends=True) for text in (committed, content))
        differences += list(difflib.unified_diff(old, new, f"committed {path}", f"regenerated {path}"))[:60]
    if differences:
        pytest.fail("".join(differences[:400]) + f"\nThese files are stale. Run: {COMMAND}", pytrace=False)


@pytest.mark.slow
@needs_tex
def test_every_named_document_compiles_within_its_margins(models):
    assert overfull_lines(Collection(models.values()).latex()) == []


def test_regenerating_outside_a_checkout_is_refused(tmp_path):
    with pytest.raises(WhylossError, match="not a checkout"):
        regenerate(tmp_path)
    assert not list(tmp_path.iterdir())
