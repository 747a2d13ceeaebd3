"""Typeset LaTeX with an installed engine."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from whyloss.derive.base.errors import WhylossError

_SECONDS = 120
_STRICT = ("-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error")
ENGINES = {"pdflatex": _STRICT, "lualatex": _STRICT, "xelatex": _STRICT, "tectonic": ("--untrusted", "--keep-logs")}
HOW_TO_GET_TEX = (
    "No TeX engine was found, so there is no PDF; the .tex file is written instead. Install one with "
    "`apt install texlive-latex-recommended lmodern` (Debian, Ubuntu), `brew install --cask basictex` (macOS) "
    "or MiKTeX (Windows), or upload the .tex file to an online LaTeX editor."
)


def find_engine() -> str | None:
    return next((engine for engine in ENGINES if shutil.which(engine)), None)


def typeset(source: str, engine: str, images: Mapping[str, bytes] | None = None) -> tuple[bytes, str]:
    """(the PDF, the engine's log). The engine works in a folder of its own, without shell escape."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {"document.tex": source.encode(), **(images or {})}.items():
            Path(folder, name).write_bytes(content)
        for _ in range(2 if r"\tableofcontents" in source or "longtable" in source else 1):
            try:
                run = subprocess.run(
                    [engine, *ENGINES[engine], "document.tex"],
                    cwd=folder,
                    env=os.environ | {"openin_any": "p", "openout_any": "p", "max_print_line": "1000"},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    timeout=_SECONDS,
                )
            except subprocess.TimeoutExpired:
                raise WhylossError(f"{engine} did not finish in {_SECONDS} s. Write the .tex file instead.") from None
            if run.returncode:
                lines = (run.stdout + run.stderr).splitlines()
                cause = next((line for line in lines if line.startswith(("!", "error"))), lines[-1] if lines else "")
                raise WhylossError(
                    f"{engine} failed: {cause.lstrip('! ')} Check any LaTeX given in symbols, and that the "
                    "lmodern and amsmath packages are installed, and for slides beamer and pgf (texlive-pictures on "
                    "Debian); or write the .tex file instead."
                )
        return Path(folder, "document.pdf").read_bytes(), run.stdout
