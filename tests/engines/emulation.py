"""Generated code as programs of its own: the CUDA kernel in an emulator, and either time loop under sanitizers."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from jaxq.engines import choice, cuda, engine, self_check
from jaxq.engines.builds import HEADERS

HERE = Path(__file__).parent
SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"
H100_SHARED_BYTES = 232_448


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


class EmulatedGpu:
    """Makes every device pass for a CUDA one. All but the driver and XLA's call of the kernel is the real thing."""

    def __init__(self, monkeypatch, folder, flags=()):
        self.folder, self.flags, self.shared_limit = folder, flags, H100_SHARED_BYTES
        self.sources, self.programs, self.shared_bytes = [], [], []
        program_for = engine.program_for

        def uncompiled(kernel, options, *arguments):
            return partial(kernel, options) if kernel is cuda.advance else program_for(kernel, options, *arguments)

        monkeypatch.setattr(engine, "program_for", uncompiled)
        monkeypatch.setattr(choice, "is_cuda", lambda device: True)
        monkeypatch.setattr(choice, "has_cuda_core", lambda: True)
        monkeypatch.setattr(self_check, "passed", set())
        monkeypatch.setattr(cuda.CudaEngine, "architecture", lambda engine: "emulated")
        monkeypatch.setattr(cuda, "shared_memory_limit", lambda device: self.shared_limit)
        monkeypatch.setattr(cuda, "loaded_kernel", lambda *arguments: self.load(*arguments))
        monkeypatch.setattr(cuda, "call_in_place", lambda *arguments, **launch: self.launch(*arguments, **launch))

    def load(self, source, architecture, shared_bytes, devices):
        if source not in self.sources:
            self.sources.append(source)
            self.programs.append(build_program("emulator.cc", source, self.folder, self.flags))
        return SimpleNamespace(handle=self.sources.index(source))

    def launch(self, target, arguments, state, *, kernel, grid, block, shared_bytes):
        assert shared_bytes <= self.shared_limit
        self.shared_bytes.append(shared_bytes)
        return run_program(self.programs[kernel], [grid, block, shared_bytes], [*arguments, *state])[len(arguments) :]
