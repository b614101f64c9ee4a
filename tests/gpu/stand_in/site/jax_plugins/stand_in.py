"""JAX calls `initialize` as it starts. It would pass over CUDA on a machine that has no /dev/nvidia0."""

from jax._src import hardware_utils


def initialize():
    hardware_utils.has_visible_nvidia_gpu = lambda: True
