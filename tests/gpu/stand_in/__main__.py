"""`python -m tests.gpu.stand_in FOLDER COMMAND…` runs a command on a machine that seems to have an H100.

FOLDER holds JAX's CUDA plug-in and NVIDIA's tools, as `make test-cuda` installs them. The stand-in is built there.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
OTHER_LIBRARIES = "libcudart.so.12", "libcudart.so.13", "libcudnn.so.9", "libnvidia-ml.so.1"
# The stand-in reads PTX from the line information. It has no graphs, and cannot time rival kernels.
XLA_FLAGS = "--xla_gpu_generate_line_info=true --xla_gpu_enable_command_buffer= --xla_gpu_autotune_level=0"


def build(folder):
    """The libraries to load in place of NVIDIA's."""
    libraries = [folder / "driver" / name for name in ("libcuda.so.1", *OTHER_LIBRARIES)]
    changed = max(path.stat().st_mtime for path in [*HERE.glob("*.cc"), *HERE.glob("*.h")])
    if not all(path.exists() and path.stat().st_mtime > changed for path in libraries):
        driver, *others = libraries
        driver.parent.mkdir(exist_ok=True)
        include = next(folder.glob("nvidia/*/include/cuda.h")).parent
        command = ["c++", "-std=c++17", "-O1", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", f"-I{include}"]
        # As one file, since the headers take most of the time.
        whole = "".join(f'#include "{path}"\n' for path in sorted(HERE.glob("*.cc")))
        subprocess.run(
            [*command, "-xc++", "-", f"-Wl,-soname,{driver.name}", "-o", driver], input=whole.encode(), check=True
        )
        for other in others:  # each is only a name for the driver, which holds all the functions
            subprocess.run(
                [*command, "-Wl,--no-as-needed", driver, f"-Wl,-soname,{other.name}", "-o", other], check=True
            )
    return libraries


def variables(folder, logs):
    def before(name, *values):
        return os.pathsep.join(filter(None, [*map(str, values), os.environ.get(name)]))

    return {
        "LD_PRELOAD": before("LD_PRELOAD", *build(folder)),
        "PYTHONPATH": before("PYTHONPATH", folder, HERE / "site"),
        "PATH": before("PATH", *folder.glob("nvidia/*/bin")),
        "XLA_FLAGS": XLA_FLAGS,
        "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",  # which asks for cuBLAS, cuFFT and others
        "STAND_IN_DEVICES": os.environ.get("STAND_IN_DEVICES", "1"),
        "STAND_IN_LOGS": logs,
        "STAND_IN_TRANSLATOR": shlex.join(["env", "-u", "LD_PRELOAD", sys.executable, "-IS", str(HERE / "ptx.py")]),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as logs:
        environment = os.environ | variables(Path(sys.argv[1]).resolve(), logs)
        sys.exit(subprocess.run(sys.argv[2:], env=environment).returncode)
