"""`make gpu-report`: build jaxq, check and time it on this machine's GPU, and write one file for a bug report.

Each trial has a process of its own and a time limit, so a crash or a hang costs only that trial. This file imports
nothing but the standard library, so that it can report any package that is broken.
"""

import argparse
import getpass
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
SECONDS = 540  # for all, which leaves a minute of the ten to end what hangs
BUILD_SECONDS, TRIAL_SECONDS, FEWEST_SECONDS, ENDING_SECONDS = 180, 90, 15, 1
KEPT_LINES = 60
PRIVATE_NAME = re.compile("TOKEN|KEY|SECRET|PASS|CREDENTIAL|AUTH|ADDRESS|PROXY", re.IGNORECASE)
# It needs no pip. Where the compiler fails, the wheel lacks the library, and `extract` then says so.
BUILD = """
import sys, zipfile
from scikit_build_core.build import build_wheel
zipfile.ZipFile(f"{sys.argv[1]}/{build_wheel(sys.argv[1])}").extract("_jaxq_native.so", sys.argv[1])
print("Built the native library.")
"""


class Outcome(NamedTuple):
    verdict: str
    seconds: float
    lines: list[str]  # of its output
    said: list[str]  # of its errors and warnings


def attempt(arguments, seconds, variables):
    """Run this Python with these arguments, in the clone."""
    started, command = time.monotonic(), [sys.executable, "-u", "-X", "faulthandler", *map(str, arguments)]
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command, cwd=ROOT, env=os.environ | variables, stdout=out, stderr=errors, start_new_session=True
        )
        try:
            status = process.wait(seconds)
            verdict = "passed" if status == 0 else "FAILED" if status > 0 else f"CRASHED ({signal.strsignal(-status)})"
        except subprocess.TimeoutExpired:
            verdict = "TIMED OUT"
            process.send_signal(signal.SIGABRT)  # faulthandler then prints where it stood
            time.sleep(ENDING_SECONDS)
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        return Outcome(verdict, time.monotonic() - started, lines_of(out), lines_of(errors))


def lines_of(file):
    file.seek(0)
    return file.read().decode(errors="replace").splitlines()


def without_private(text):
    """With no secret of the environment, no address, no folder's name, and no name of the user or the machine."""
    for name, value in os.environ.items():
        if PRIVATE_NAME.search(name) and len(value) >= 6:
            text = text.replace(value, "<hidden>")
    text = re.sub(r"\b\w+://\S+|\b\d{1,3}(\.\d{1,3}){3}:\d+", "<address>", text)
    known = {f"{ROOT}/": "", str(ROOT): ".", sys.prefix: "/python", os.path.expanduser("~"): "/home"}  # noqa: PTH111
    for folder in sorted(known, key=len, reverse=True):  # these may hold spaces
        if len(folder) > 1:
            text = re.sub(rf"(?<![\w.]){re.escape(folder)}", known[folder], text)
    path = r"""(?:(?<![\w./])|(?<=-[IL]))/[^\s"':,;()]+"""
    text = re.sub(path, lambda found: "…/" + (Path(found[0]).name if "." in Path(found[0]).name else ""), text)
    names = [socket.gethostname()]
    with suppress(KeyError, OSError):  # a container's user may have no name
        names.append(getpass.getuser())
    for name in filter(None, names):
        text = re.sub(rf"\b{re.escape(name)}\b", "<hidden>", text)
    return text


def shortened(lines):
    half = KEPT_LINES // 2
    kept = lines if len(lines) <= KEPT_LINES else [*lines[:half], "…", *lines[-half:]]
    return [line[:1000] for line in kept]


def write(outcomes, path):
    table, details = ["| Trial | Verdict | Seconds | Last line |", "|---|---|--:|---|"], []
    for name, (verdict, seconds, out, errors) in outcomes.items():
        out, errors = (without_private("\n".join(lines)).splitlines() for lines in (out, errors))
        last = ["", *out, *(errors if verdict == "FAILED" else [])][-1][:200].replace("|", "/")
        table.append(f"| {name} | {verdict} | {seconds:.0f} | {last} |")
        if errors or len(out) > 1:
            details += ["", f"## {name}", "", "```text", *shortened(out), *shortened(errors), "```"]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(["# jaxq on a GPU", "", *table, *details, ""]), "utf-8")


def run_all(options, built):
    """Yields each trial's name and outcome. A trial may overrun its share, while each later one keeps some time."""
    deadline = time.monotonic() + options.seconds
    search = os.pathsep.join(filter(None, [built, os.environ.get("PYTHONPATH")]))
    variables = {"PYTHONPATH": search, "JAXQ_CACHE": "off", "JAX_TRACEBACK_FILTERING": "off"}

    def limit(most, later):
        left = max(deadline - time.monotonic(), 0)
        return min(most, max(left / (later + 1), left - later * FEWEST_SECONDS))

    fixed = {"build": ["-c", BUILD, built], "doctor": ["-m", "jaxq", "doctor", "--require-fused"]}
    trials = ["-m", "tests.gpu.trials", "--runs", *options.runs]
    listing = attempt(trials, limit(TRIAL_SECONDS, 0), variables | {"JAX_PLATFORMS": "cpu"})
    if listing.verdict != "passed":
        yield "import", listing
    named = fixed | {name: [*trials, "--name", name] for name in listing.lines if listing.verdict == "passed"}
    chosen = [name for name in named if re.search(options.only, name)]
    if not chosen:
        sys.exit(f"No trial matches --only {options.only}. They are: {'; '.join(named)}.")
    for done, name in enumerate(chosen, 1):
        most = BUILD_SECONDS if name == "build" else options.trial_seconds
        platforms = {"JAX_PLATFORMS": "cpu"} if "on the CPU" in name else {}
        yield name, attempt(named[name], limit(most, len(chosen) - done), variables | platforms)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("output/gpu-report.md"))
    parser.add_argument("--runs", type=int, nargs="+", default=[1000, 65_536], help="the sizes to time")
    parser.add_argument("--only", default="", help="a regular expression for the names of the trials to run")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="the limit for all trials")
    parser.add_argument("--trial-seconds", type=float, default=TRIAL_SECONDS, help="the limit for each")
    options, outcomes = parser.parse_args(), {}
    write(outcomes, options.output)  # a place that cannot be written to should fail now, not later
    with tempfile.TemporaryDirectory() as built:
        for name, outcome in run_all(options, built):
            print(f"{name}: {outcome.verdict}", flush=True)
            outcomes[name] = outcome
            write(outcomes, options.output)
    failed = sum(outcome.verdict != "passed" for outcome in outcomes.values())
    print(f"{failed} of {len(outcomes)} trials did not pass. The report is {options.output}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
