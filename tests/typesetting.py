"""Compile LaTeX for a test, and read the result."""

import re
import shutil
import subprocess

import pytest

from whyloss.codegen.documents.formats import pdf

needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def overfull_lines(source):
    """What pdflatex says of lines that run past the margin. It must also compile without an error."""
    return re.findall(r"^(?:Overfull \\hbox|Missing character).*", pdf.typeset(source, "pdflatex")[1], re.MULTILINE)


def in_plain_article(fragment):
    return (
        rf"\documentclass[11pt]{{article}}\usepackage{{amsmath,amssymb}}\begin{{document}}"
        f"\n{fragment}"
        r"\end{document}"
    )


def printed_text(content):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed")
    return subprocess.run(["pdftotext", "-", "-"], input=content, capture_output=True, check=True).stdout.decode()
