"""XLA compiles jaxq's programs for H100s that are absent. The kernel must get its buffers as they are, uncopied."""

import re

import pytest
from jax.experimental import topologies

from tests.engines.emulation import compiled_for, kernels_of
from tests.gpu.cases import GRID, SOURCES, simulation
from tests.support import all_but

pytestmark = [pytest.mark.stand_in, pytest.mark.slow]  # for JAX's plug-in, which asks the driver nothing here
H100 = """
gpu_device_info {
  cuda_compute_capability { major: 9 minor: 0 }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  device_memory_size: 85000000000 memory_bandwidth: 3350000000000 l2_cache_size: 52428800
}
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
"""
ARRAY = re.compile(r"\w+\[([\d,]*)\]\{([\d,]*)\}")


def absent(count):
    return topologies.get_topology_desc("", "cuda", target_config=H100, topology=f"1x1x{count}").devices


def kernel_call(program):
    (call,) = (line for line in program.as_text().splitlines() if 'custom_call_target="jaxq_launch"' in line)
    return call


def operations(program):
    return set(re.findall(r"= (?:\(.*?\)|\S+) ([\w-]+)\(", program.as_text()))


@pytest.mark.parametrize("case", all_but(SOURCES, "exploring", "process"))
def test_the_program_is_the_kernel_alone_and_works_in_place(case):
    program, state = compiled_for(absent(1), SOURCES[case])
    assert operations(program) <= {"parameter", "custom-call", "get-tuple-element", "tuple"}
    memory = program.memory_analysis()
    assert memory.alias_size_in_bytes == sum(table.nbytes for table in state) > 0
    assert memory.temp_size_in_bytes < 1024

    call = kernel_call(program)
    assert all(layout.split(",") == sorted(layout.split(","), reverse=True) for _, layout in ARRAY.findall(call))
    declared = re.findall(r"#define JAXQ_(?:TABLES|SHARED)\(X\).*", kernels_of(SOURCES[case])[-1].source)
    operands = re.search(r"custom-call\((.*?)\), custom_call_target", call)[1]
    assert operands.count("%") == 7 + " ".join(declared).count(" X(")  # the kernel's parameters


def test_each_device_takes_its_own_runs_and_they_never_talk():
    program, state = compiled_for(absent(4), simulation(GRID, [0.1, 0.2, 0.4], runs=65_536))
    assert operations(program) <= {"parameter", "custom-call", "get-tuple-element", "tuple"}
    assert program.memory_analysis().alias_size_in_bytes == sum(table.nbytes for table in state) // 4
    assert f"grid = {65_536 // 4 // 32 * 3} " in kernel_call(program)


def test_a_trail_is_filled_in_place():
    program, state = compiled_for(absent(1), simulation(GRID, [0.1, 0.2, 0.4], runs=64), stops=32)
    assert "while" in operations(program) and kernel_call(program)
    copied = [line for line in program.as_text().splitlines() if " copy(" in line]
    assert not [line for line in copied if "f64[" in line]
    assert program.memory_analysis().temp_size_in_bytes < min(table.nbytes for table in state[1:])
