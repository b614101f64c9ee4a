"""The fused engine on CUDA: a kernel that NVRTC specialises to the problem's sizes."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..studies.study import Study
from .engine import Carry
from .fused import Constants, FusedEngine, State, call_in_place

SOURCES = Path(__file__).parent.parent / "native"
BLOCK = 32  # one warp, so that a few thousand threads still spread over every multiprocessor
STATIC_SHARED_BYTES = 48 * 1024

Macros = tuple[tuple[str, int], ...]


def with_averaging(macros: Macros, averaging: bool) -> dict[str, int]:
    values = dict(macros)
    fits = 8 * BLOCK * (values["ENTRIES"] * (1 + averaging) + 1) <= STATIC_SHARED_BYTES
    return values | {"AVERAGING": int(averaging), "IN_SHARED": int(fits)}


def compile_kernel(macros: dict[str, int], architecture: str) -> Any:
    """Needs neither a GPU nor a CUDA toolkit."""
    from cuda.core import Program, ProgramOptions

    options = ProgramOptions(
        arch=architecture,
        std="c++17",
        fma=False,
        include_path=str(SOURCES),
        define_macro=[(name, str(value)) for name, value in macros.items()],
    )
    return Program((SOURCES / "cuda_kernel.cu").read_text(), "c++", options).compile("cubin")


@cache
def loaded_kernel(macros: Macros, averaging: bool, architecture: str) -> Any:
    """Kept for good: compiled programs hold its address."""
    return compile_kernel(with_averaging(macros, averaging), architecture).get_kernel("advance_runs")


def advance(
    options: tuple[Macros, str],
    averaging: bool,
    state: State,
    runs: Array,
    constants: Constants,
    clock: Array,
    rates: Array,
) -> State:
    macros, architecture = options
    kernel = int(loaded_kernel(macros, averaging, architecture).handle)
    arguments = runs, clock, *constants, rates, jnp.array([len(runs)], jnp.uint64)
    grid = -(-state.cursors.size // BLOCK)
    return State(*call_in_place("jaxq_launch", arguments, state, kernel=kernel, grid=grid, block=BLOCK))


class CudaEngine(FusedEngine):
    kernel = staticmethod(advance)  # type: ignore[assignment]

    def __init__(self, study: Study, devices: Sequence[jax.Device]) -> None:
        super().__init__(study, devices)
        macros = {name.upper(): int(value) for name, value in self.layout._asdict().items()} | {
            "ENTRIES": self.entries,
            "STEPSIZES": len(study.stepsizes),
            "START_SHIFT": 33 - len(self.constants.starts).bit_length(),
            "SCHEDULED": int(study.stepsizes.scheduled),
            "BLOCK": BLOCK,
        }
        self.options = tuple(macros.items()), self.architecture()

    def architecture(self) -> str:
        return "sm_" + self.devices[0].compute_capability.replace(".", "")

    @staticmethod
    def lanes_for(study: Study) -> int:
        return 1

    def pack(self, carry: Carry) -> State:
        state = super().pack(carry)
        return state._replace(cursors=np.repeat(state.cursors[:, None], self.groups, axis=1))

    def unpack(self, state: State) -> Carry:
        return super().unpack(state._replace(cursors=state.cursors[:, 0]))
