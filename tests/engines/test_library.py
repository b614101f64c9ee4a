"""A native library that XLA no longer accepts."""

import re
import subprocess

import jax
import pytest

from tests.support import run_python

# All that XLA asks of a handler when it is registered is the version of the headers that it was built with.
OLD_HANDLER = """
#include "xla/ffi/api/c_api.h"
extern "C" XLA_FFI_Error* jaxq_advance(XLA_FFI_CallFrame* frame) {
  auto* asked = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start);
  asked->metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, 0, 0};
  return nullptr;
}
"""
PROGRAM = """if True:
    import importlib.util, sys, types, warnings, jaxq
    spec = importlib.util.spec_from_file_location("_jaxq_native", sys.argv[1])
    sys.modules["_jaxq_native"] = types.SimpleNamespace(__spec__=spec)
    with warnings.catch_warnings(record=True) as caught:
        print(jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, 10, burn_in=0).engine, caught[-1].message)
    try:
        jaxq.simulate(jaxq.envs.gridworld_1x3(), 0.1, 10, engine="fused")
    except ValueError as error:
        print(error)
"""


@pytest.mark.slow
def test_a_wheel_that_is_too_old_is_refused_with_a_remedy(tmp_path):
    library = tmp_path / "_jaxq_native.so"
    command = ["c++", "-shared", "-fPIC", f"-I{jax.ffi.include_dir()}", "-xc++", "-"]
    subprocess.run([*command, "-o", library], input=OLD_HANDLER, text=True, check=True)
    on_auto, on_fused = run_python(PROGRAM, library).splitlines()
    assert on_auto.startswith("scan ")
    for message in (on_auto, on_fused):
        assert re.search(f"JAX {jax.__version__} does not accept. Upgrade jaxq.*--no-build-isolation", message)
