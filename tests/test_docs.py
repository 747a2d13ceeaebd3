"""Every example in the README and the manual runs."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from whyloss import WhylossError
from whyloss.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def run_commands(script):
    for line in script.replace("\\\n", " ").splitlines():
        if line.startswith("whyloss "):
            status = re.search(r"# exit (\d)$", line)
            result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:], catch_exceptions=False)
            if result.exit_code == 2 and "Install it with" in result.output:
                pytest.skip(result.output.strip())
            assert result.exit_code == (int(status[1]) if status else 0), f"{line}\n{result.output}"


SLOW_PAGES = {"audit.md", "distributions.md", "explain.md", "fitting.md", "responses.md", "vectors.md"}


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.slow] if page.name in SLOW_PAGES else []) for page in PAGES],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {"__name__": "manual"}
    try:
        for language, title, code in BLOCK.findall(page.read_text(encoding="utf-8")):
            if title:
                Path(title).write_text(code, encoding="utf-8")
            elif language == "python":
                exec(compile(code, page.name, "exec"), namespace)
            elif language == "sh":
                run_commands(code)
    except ModuleNotFoundError as error:
        if error.name.startswith("whyloss"):
            raise
        pytest.skip(f"needs {error.name}")
    except WhylossError as error:
        if "Install it with" not in str(error):
            raise
        pytest.skip(str(error))
    finally:
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!https?:)([\w./-]+)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
