import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "code",
    ["import whyloss.generated.ridge", "from whyloss.cli import main; main(['--help'], standalone_mode=False)"],
)
def test_no_heavy_library_is_loaded(code):
    check = "import sys; assert not {'sympy', 'jinja2', 'scipy.special'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", f"{code}; {check}"], check=True, capture_output=True)
