import os

import pytest

from tests.engines.emulation import forget_checks_and_warnings
from tests.gpu.stand_in.log import Log


@pytest.fixture
def driver(monkeypatch):
    """What the stand-in is asked during this test, which meets each kernel as if for the first time."""
    forget_checks_and_warnings(monkeypatch)
    return Log(os.getpid())
