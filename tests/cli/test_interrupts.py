import signal

import pytest

import jaxq
from tests.support import run_python, start_python

ENTRIES = {
    "script": "from jaxq.cli import main; main()",
    "module": "import runpy; runpy.run_module('jaxq', run_name='__main__')",
}
CTRL_C_ON_IMPORT = """
import signal, sys
def interrupt(event, arguments):
    if event == "import" and arguments[0] == {!r}:
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("entry", "library"), [("script", "typer"), ("module", "typer"), ("script", "jax")])
def test_ctrl_c_while_the_command_starts(entry, library):
    process = start_python(CTRL_C_ON_IMPORT.format(library) + ENTRIES[entry], "simulate", "gridworld_1x3")
    assert process.communicate(timeout=600) == ("", "jaxq: Interrupted.\n")
    assert process.returncode == 130


@pytest.mark.parametrize("line", ["simulate gridworld_1x3", "replay log.csv --gamma 0.9"])
def test_ctrl_c_during_a_run_is_left_to_the_library(command, monkeypatch, line):
    def interrupted(*_, **__):
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler  # under which a checkpoint is saved
        raise KeyboardInterrupt

    monkeypatch.setattr(jaxq, line.split()[0], interrupted)
    status, _, errors = command(line)
    assert (status, errors.count("\n"), "carries on" in errors) == (130, 1, True)


def test_help_lists_the_experiments_without_loading_jax():
    code = "import sys; sys.modules['jax'] = None; " + ENTRIES["script"]
    assert "functional_clt" in run_python(code, "reproduce", "--help")
