"""Run every benchmark: python benchmarks/run.py"""

import subprocess
import sys
from pathlib import Path

for script in ("losses.py", "networks.py", "mixtures.py", "boosters.py", "fitting.py", "start_up.py"):
    subprocess.run([sys.executable, Path(__file__).with_name(script)], check=True)
