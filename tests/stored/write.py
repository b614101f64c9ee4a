"""Pin a release: `python -m tests.stored.write tests/stored/release_N`, run with that release's jaxq.

`test_releases.py` finds the new folder by its name.
"""

import contextlib
import itertools
import json
import signal
import sys
import warnings
from pathlib import Path

import numpy as np

import jaxq
from tests.interrupting import interrupted_at
from tests.stored import pinned, program


def write_checkpoint(name, path, share):
    if name == "reduced":  # so that it holds totals as well as runs
        fewer = pinned.run(name, runs=2)
        with interrupted_at(0.7), contextlib.suppress(jaxq.Interrupted):
            jaxq.extend(fewer, runs=5, checkpoint=path, progress=True)
    else:
        with interrupted_at(share), contextlib.suppress(jaxq.Interrupted):
            pinned.run(name, checkpoint=path, progress=True)
    path.with_name(f".{path.name}.lock").unlink(missing_ok=True)


def write(folder):
    folder.mkdir()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    warnings.simplefilter("ignore")
    longer = {}
    # Some checkpoints stop before the burn-in is over, and some after.
    for name, share in zip(pinned.NAMES, itertools.cycle([0.65, 0.35])):
        pinned.run(name).save(folder / f"{name}.nc")
        write_checkpoint(name, folder / f"{name}.npz", share)
        longer |= {f"{name} {record}": values.values for record, values in pinned.longer(name).data.items()}
    np.savez_compressed(folder / "longer.npz", **longer)
    lines = [f" {json.dumps(name)}: {json.dumps(listed)}" for name, listed in program.signatures().items()]
    (folder / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
