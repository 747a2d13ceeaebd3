"""Run every benchmark: python benchmarks/run.py"""

import subprocess
import sys
from pathlib import Path

SCRIPTS = ("losses", "networks", "boosters", "fitting", "shapes", "mixtures", "random_effects", "tables", "start_up")

for script in SCRIPTS:
    subprocess.run([sys.executable, Path(__file__).with_name(f"{script}.py")], check=True)
