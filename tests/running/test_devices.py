import socket

import pytest

from tests.support import run_python, start_python

STUDIES = """
import jaxq
from tests.support import ENGINES, awkward_mdp
for engine in ENGINES:
    result = jaxq.simulate(awkward_mdp(0), [0.1, jaxq.stepsizes.polynomial(0.6)], 2000, 11, at=[100], engine=engine)
    print("bits", jaxq.extend(result, 2500, 14).tail_average.values.tobytes().hex())
print("bits", jaxq.simulate(awkward_mdp(0), 0.1, 2000, 11, reduce=True).last.values.round(10).tobytes().hex())
"""


def bits(output):
    return [line for line in output.splitlines() if line.startswith("bits")]


@pytest.fixture(scope="module")
def on_one_device():
    return bits(run_python(STUDIES, JAX_PLATFORMS="cpu"))


def test_several_devices_give_the_same_bits(on_one_device):
    check = "import jax\nassert jax.local_device_count() == 3\n"
    assert bits(run_python(check + STUDIES, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="3")) == on_one_device


def test_two_processes_give_the_same_bits(on_one_device):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    join = (
        "import sys, jax\n_, at, i = sys.argv\njax.distributed.initialize(at, 2, int(i), coordinator_bind_address=at)"
    )
    processes = [
        start_python(join + STUDIES, address, i, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2") for i in range(2)
    ]
    try:
        for process in processes:
            out, errors = process.communicate(timeout=300)
            assert bits(out) == on_one_device, errors
    finally:
        for process in processes:
            process.kill()
