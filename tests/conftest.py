import os
import signal

import jax
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell starts a background job with SIGINT ignored, and the job's own children inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, rather than skip, if JAX has no GPU")


def pytest_collection_modifyitems(config, items):
    present = {"gpu": jax.default_backend() == "gpu", "stand_in": "STAND_IN_LOGS" in os.environ}
    if config.getoption("--require-gpu") and not present["gpu"]:
        raise pytest.UsageError("JAX sees no GPU here.")
    for item in items:
        if any(item.get_closest_marker(need) and not is_met for need, is_met in present.items()):
            item.add_marker(pytest.mark.skip(reason="needs a GPU, or the stand-in of make test-cuda"))
