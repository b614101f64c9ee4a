"""The one place where tests reach into the engines: for hardware that is absent, for sanitizers, and for faults.

Generated code runs here as programs of its own. A `call` is a function of the engine's name that calls `simulate`.
"""

import inspect
import shlex
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

from jaxq.engines import (
    choice,
    cpu,
    cpu_build,
    cuda,
    cuda_build,
    cuda_source,
    engine,
    library,
    plugs,
    q_learning_plug,
    scan,
    self_check,
)
from jaxq.engines.builds import HEADERS
from jaxq.engines.compiler import shapes, translate
from jaxq.engines.compiler.scalars import Scalars
from jaxq.simulation.running import execute

H100 = cuda_source.Card(
    "sm_90", 132, most_blocks=32, shared_bytes=233_472, block_shared_bytes=232_448, reserved_bytes=1024, float64_cost=2
)
HERE = Path(__file__).parent
SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"
ARM_KERNEL_FLAGS = [  # as in CMakeLists.txt
    *("-std=c++17", "-O3", "-fPIC", "-ffp-contract=off", "-w"),
    *("-DJAXQ_KERNEL=kernel_baseline", "-DJAXQ_FILL_BITS=fill_bits_baseline"),
]
ARM_PLUG_FLAGS = [flag for flag in cpu_build.FLAGS if flag not in cpu_build.PROCESSOR] + cpu_build.FOR_GCC
BUILT_IN = 2**40  # in place of the address of the wheel's plug


def task_of(call):
    """What the call would give an engine. Nothing is compiled."""
    choose = mock.Mock(side_effect=InterruptedError)
    with mock.patch.object(execute, "choose_engine", choose), pytest.raises(InterruptedError):
        call("fused")
    return choose.call_args.args[0]


def plug_of(call):
    (plug,) = plugs.plugs_for(task_of(call)).values()
    return plug


def build_program(main, source, folder, flags=()):
    """`main` includes the source as source.h."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    (folder / "source.h").write_text(source)
    options = ["-std=c++17", "-w", "-ffp-contract=off", f"-I{HEADERS}", f"-I{folder}", *flags]
    subprocess.run(["c++", *options, HERE / main, "-o", folder / "program"], check=True)
    return folder / "program"


def run_program(program, numbers, arrays):
    """The arrays, as the program leaves them."""
    arrays = list(map(np.asarray, arrays))
    paths = [program.with_name(f"buffer{k}") for k in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        array.tofile(path)
    # The leak checker cannot run in some containers, and a plug allocates nothing.
    command, variables = [program, *map(str, numbers), *paths], {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return [np.fromfile(path, array.dtype).reshape(array.shape) for path, array in zip(paths, arrays, strict=True)]


def sanitized_on_the_cpu(call, folder, every_row=False, **walker):
    """The tables before and after, as the plug holds them. Step k gets row k, and `walker` places each column."""
    task = task_of(call)
    with jax.enable_x64(True):
        chosen, (plug,) = cpu.CpuEngine(task, jax.devices("cpu")[:1]), plugs.plugs_for(task).values()
    program = build_program("cpu_loop.cc", cpu.source_of(plug, task), folder, SANITIZERS)
    runs, constants = np.arange(task.runs, dtype=np.uint32), chosen.constants_at(0)
    carry = self_check.first_carry(task, runs)
    for name, by_column in walker.items():
        getattr(carry.walker, name)[:] = by_column
    _, *tables = chosen.pack(carry)
    rates = chosen.pack_rates(task.stepsizes.values(0, 1))
    arrays = runs, rates, constants.settings, *constants.shared, *tables
    steps = task.step.sampler.rows.count if every_row else task.steps
    return tables, run_program(program, [steps], arrays)[-len(tables) :]


def forget_to_clamp(monkeypatch):
    def only_promise(graph, index, low, high):
        wide = graph.convert(index, np.dtype(np.int64))
        return graph.new("convert", (wide,), wide.dtype, range=wide.range._replace(low=low, high=high))

    monkeypatch.setattr(Scalars, "clamp", only_promise)
    monkeypatch.setattr(plugs, "translated", plugs.translated.__wrapped__)


def give_maxima_a_parameter(monkeypatch, name):
    """As a later JAX might."""
    apply = translate.Translator.apply

    def with_parameter(translator, equation, inputs):
        added = {name: True} if equation.primitive.name == "reduce_max" else {}
        return apply(translator, equation.replace(params=equation.params | added), inputs)

    monkeypatch.setattr(translate.Translator, "apply", with_parameter)
    monkeypatch.setattr(plugs, "translated", plugs.translated.__wrapped__)


def break_the_compiler(monkeypatch, error):
    monkeypatch.setattr(shapes, "fold", mock.Mock(side_effect=error))
    monkeypatch.setattr(plugs, "translated", plugs.translated.__wrapped__)


def leave_uncompiled(monkeypatch, advance):
    """An emulator takes no traced arrays, so the programs that call it run step by step."""
    program_for = engine.program_for

    def uncompiled(kernel, options, *arguments):
        if kernel is engine.through and options[0] is advance:
            return jax.disable_jit()(partial(kernel, options))
        return partial(kernel, options) if kernel is advance else program_for(kernel, options, *arguments)

    monkeypatch.setattr(engine, "program_for", uncompiled)


def built_for(card, source):
    """What NVRTC makes of a kernel."""
    return cuda_build.build_kernel(source, card)


def kernels_of(call, card=H100):
    """The kernels that the call would load on such a card, in the order of their turns."""
    return list(cuda_source.kernels_for(task_of(call), card, devices=1).values())


def keep_scan_on_the_cpu(monkeypatch):
    """It is then a reference that owes nothing to the GPU."""
    monkeypatch.setattr(choice, "ScanEngine", lambda task, devices: scan.ScanEngine(task, jax.devices("cpu")[:1]))


def pretend_the_card_has(monkeypatch, **facts):
    card = cuda_build.card_of(jax.devices()[0])._replace(**facts)
    for module in (cuda, choice):
        monkeypatch.setattr(module, "card_of", lambda device: card)


def forget_checks_and_warnings(monkeypatch):
    monkeypatch.setattr(self_check, "passed", set())
    choice.warn_once.cache_clear()


def trust_kernels(monkeypatch):
    """Leave out the check of each kernel's first use."""
    monkeypatch.setattr(choice, "require_agreement", lambda *arguments: None)


def miscompile_kernels(monkeypatch):
    load = cuda.loaded_kernel
    monkeypatch.setattr(cuda, "loaded_kernel", lambda source, *rest: load(source.replace(" - ", " + "), *rest))


def engine_of(call, name):
    """The one that is chosen for the call, which is stopped before it takes a step."""
    size = mock.Mock(side_effect=InterruptedError)
    with mock.patch.object(execute, "wave_size", size), pytest.raises(InterruptedError):
        call(name)
    return size.call_args.args[1]


def compiled_for(devices, call, *, stops=0):
    """What XLA makes of the call's last kernel for devices that are absent, and the state that it updates.

    With `stops`, it is the program that keeps a trail.
    """
    task, nothing = task_of(call), mock.Mock(handle=1)
    absent = mock.patch.multiple(cuda, card_of=lambda _: H100, number_of=id, loaded_kernel=lambda *_: nothing)
    unplaced = mock.patch.object(cuda.CudaEngine, "place", lambda self, arrays, spec=None: arrays)
    with absent, unplaced, jax.enable_x64(True):
        library.library_fault()  # which registers the handler
        chosen, turn = cuda.CudaEngine(task, devices), task.turns[-1]
        runs = np.arange(task.runs + -task.runs % cuda_source.WARP, dtype=np.uint32)
        (share,) = chosen.load(self_check.first_carry(task, runs), runs, len(runs), stops)
        kernel, options, state = cuda.advance, chosen.options(turn), share.state
        if stops:
            kernel, options, state = engine.through, (kernel, options), (state, share.trail)
        clock = np.zeros((stops, 4) if stops else 4, np.uint64)
        arguments = state, runs, chosen.constants_at(turn), clock, np.zeros((1, task.columns))
        run = engine.program_for(kernel, options, chosen.mesh, *arguments)
    return inspect.getclosurevars(run).nonlocals["program"], share.state


def pretend_nvrtc_is(monkeypatch, release):
    monkeypatch.setattr(cuda_build, "load_nvrtc", lambda: release)


class EmulatedArm:
    """Takes the calls that XLA would make to the native library."""

    def __init__(self, compiler, qemu, folder):
        self.compiler, self.qemu, self.folder = compiler, qemu, folder
        self.sources, self.calls = [], 0
        self.compile(
            *ARM_KERNEL_FLAGS, "-c", HEADERS / "cpu_kernel.cc", HEADERS / "cpu_bits.cc", HERE / "arm_handler.cc"
        )
        self.link("built_in")

    def stand_in(self, monkeypatch):
        leave_uncompiled(monkeypatch, cpu.advance)
        monkeypatch.setattr(q_learning_plug, "wheel_plug", lambda name: BUILT_IN)
        monkeypatch.setattr(q_learning_plug, "most_lanes", lambda: 4)
        monkeypatch.setattr(cpu, "target_macros", lambda command: "")
        monkeypatch.setattr(cpu, "call_in_place", self.advance)
        monkeypatch.setattr(cpu, "plug_address", self.plug_address)

    def compile(self, *arguments):
        subprocess.run([self.compiler, f"-I{HEADERS}", *arguments], cwd=self.folder, check=True)

    def link(self, name, *plug):
        program, launcher = self.folder / f"{name}.arm", self.folder / name
        self.compile(*plug, "cpu_kernel.o", "cpu_bits.o", "arm_handler.o", "-static", "-o", program)
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join([self.qemu, str(program)])} "$@"\n')
        launcher.chmod(0o755)

    def plug_address(self, source, command):
        self.sources.append(source)
        return self.sources.index(source)

    def plug_program(self, address):
        name = f"plug{address}"
        if not (self.folder / name).exists():
            (self.folder / f"{name}.cc").write_text(self.sources[address])
            self.link(name, *ARM_PLUG_FLAGS, f"{name}.cc")
        return name

    def advance(self, target, arguments, state, *, restarts, walks, rows):
        self.calls += 1
        rates, _, (address, _, draws_lone_runs) = map(np.asarray, arguments[4:7])
        name = "built_in" if address == BUILT_IN else self.plug_program(int(address))
        numbers = [*rates.shape[1:], len(state), *map(int, (restarts, walks, draws_lone_runs))]
        return run_program(self.folder / name, numbers, [*arguments, *state])[len(arguments) :]
