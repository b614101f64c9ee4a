"""Names what `make test-gpu` lacks: `machine` for the driver and the compiler, or `packages` for this Python's."""

import importlib.util
import os
import shutil
import subprocess
import sys

MODULES = (
    *("chex", "cuda.core", "filelock", "jax", "jaxtyping", "joblib", "lazy_loader", "optax", "pandas", "psutil"),
    *("tqdm", "xarray", "hypothesis", "pytest", "pip", "scikit_build_core"),
)
OLDEST_DRIVER = 525


def is_installed(module):
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:  # of its parent
        return False


def machine_lacks():
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    if not shutil.which(query[0]):
        yield "an NVIDIA driver (nvidia-smi is not on the path)"
    else:
        answer = subprocess.run(query, capture_output=True, text=True).stdout.strip()
        major = answer.partition(".")[0]
        if not major.isdigit():
            yield f"an NVIDIA GPU (nvidia-smi says {answer!r})"
        elif int(major) < OLDEST_DRIVER:
            yield f"NVIDIA driver {OLDEST_DRIVER} or newer (it has {major})"
    if not any(map(shutil.which, os.environ.get("CXX", "").split()[:1] or ["c++", "g++", "clang++"])):
        yield "a C++ compiler (GCC or Clang)"


def python_lacks():
    yield from (module for module in MODULES if not is_installed(module))
    if not any(map(is_installed, ["jax_cuda12_plugin", "jax_cuda13_plugin"])):
        yield "JAX's CUDA plug-in"
    if not shutil.which("cmake") and not is_installed("cmake"):
        yield "cmake"


if __name__ == "__main__":
    if sys.argv[1] == "machine":
        if lacking := list(machine_lacks()):
            sys.exit(f"This machine lacks {' and '.join(lacking)}.")
    elif lacking := list(python_lacks()):
        sys.exit(f"{sys.executable} lacks {', '.join(lacking)}. make sets up an environment, over the network.")
