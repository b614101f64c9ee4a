"""Pin a release: `python -m tests.stored.write FOLDER`, run with that release's jaxq."""

import contextlib
import io
import json
import signal
import sys
import warnings
from pathlib import Path

import numpy as np

import jaxq
from tests.stored import program, studies


class InterruptingStream(io.StringIO):
    """Presses Ctrl-C when the progress bar first appears."""

    def write(self, text):
        if not self.tell():
            signal.raise_signal(signal.SIGINT)
        return super().write(text)


def interrupted_checkpoint(name, path):
    """Stops the study at its first pause, so that the checkpoint has work left to do."""
    with contextlib.redirect_stderr(InterruptingStream()), contextlib.suppress(jaxq.Interrupted):
        studies.run(name, checkpoint=path, progress=True)
    path.with_name(f".{path.name}.lock").unlink(missing_ok=True)


def write(folder):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    warnings.simplefilter("ignore")
    expected = program.outputs()
    for name in (*studies.NAMES, *studies.MISCOUNTED):
        result = studies.run(name)
        result.save(folder / f"{name}.nc")
        interrupted_checkpoint(name, folder / f"{name}.npz")
        for stage, data in (("stored", result.data), ("extended", studies.extended(name, result).data)):
            expected |= {f"{name} {stage} {record}": values.values for record, values in data.items()}
    np.savez_compressed(folder / "numbers.npz", **expected)
    lines = [f" {json.dumps(name)}: {json.dumps(listed)}" for name, listed in program.signatures().items()]
    (folder / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
