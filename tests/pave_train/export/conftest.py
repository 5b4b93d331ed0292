import runpy
from pathlib import Path

import pytest

from pave_core.runtimes import has_nvidia_gpu


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("PAVE_ENGINES", str(tmp_path / "engines"))


@pytest.fixture
def simulated_gpu(monkeypatch):
    """Loaded only now, so that the tests on a real GPU need no `tensorrt-rtx`."""
    if has_nvidia_gpu():
        pytest.skip("a real driver would be handed the simulation's addresses; `make test-workstation` hides it")
    return runpy.run_path(str(Path(__file__).with_name("simulation.py")))["install"](monkeypatch)
