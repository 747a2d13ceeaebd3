"""What commit fb493e6 pickled gives what it gave then. `released/make.py` made the fixtures."""

import lzma
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from whyloss import WhylossError

CASES = pickle.loads(lzma.decompress((Path(__file__).parent / "released/fb493e6.pickle.xz").read_bytes()))


@pytest.mark.parametrize("name", [name for name, (_, _, calls) in CASES.items() if calls])
def test_it_gives_what_it_gave_and_pickles_again(name):
    if name in ("regressor", "classifier"):
        pytest.importorskip("sklearn")
    stored, method, calls = CASES[name]
    loaded = pickle.loads(stored)
    for thing in (loaded, pickle.loads(pickle.dumps(loaded))):
        for arguments, expected in calls:
            np.testing.assert_allclose(getattr(thing, method)(*arguments), expected, rtol=1e-13)


def test_a_model_keeps_its_own_distribution():
    assert pickle.loads(CASES["model"][0]).compile().nll(2.0, 0.5) == pytest.approx(0.5 + 2 / np.exp(0.5))


@pytest.mark.slow
def test_a_predictor_loads_where_nothing_has_been_imported():
    script = "import pickle, sys; assert pickle.load(sys.stdin.buffer)({'a': [0], 'g': ['p'], 't': [0]}) == 0"
    subprocess.run([sys.executable, "-c", script], input=CASES["counts"][0], check=True, timeout=100)


def test_a_whole_fit_is_refused_with_a_remedy():
    with pytest.raises(WhylossError, match="pickle fit.predictor"):
        pickle.loads(b"\x80\x02cwhyloss.fitting.result\nFit\n)\x81.")
