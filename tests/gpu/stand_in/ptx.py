"""`ptx.py LIBRARY` reads PTX, NVIDIA's portable assembly, and builds it as a library for this processor.

Each instruction becomes one line of C. An instruction that is not known here is an error, and never skipped.
"""

import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(
    0, str(HERE.parents[2])
)  # the driver runs this file by its path, and with no packages, to start quickly

from tests.gpu.stand_in.instructions import Instruction, c_name, size_of  # noqa: E402

STATEMENT = re.compile(r"\s*([{}]|[\w$]+:|(?:\.\w+\s+)?\.(?:entry|func)\b[^{;]*;?|[^;]+;)")
VARIABLE = re.compile(
    r"(?:\.\w+\s+)??\.(?P<space>global|const|shared|local|param)\s+(?:\.align (?P<align>\d+)\s+)?\.(?P<type>\w+)"
    r"(?:\s+\.(?:ptr|global|align \d+))*\s+(?P<name>[\w$]+)(?:\[(?P<count>\d*)\])?(?:\s*=\s*(?P<value>[^;]*))?"
)
PRELUDE = '#include <fenv.h>\n#include <math.h>\n#include "threads.h"'


def bytes_of(variable):
    return size_of(variable["type"]) * int(variable["count"] or 1)


class Module:
    def __init__(self, ptx):
        text = re.sub(r"//.*|^\s*\.(loc|file|version|target|address_size)\b.*", "", ptx, flags=re.MULTILINE)
        text = re.sub(r"\.section[^{]*\{[^}]*\}", "", text)
        self.waits = bool(re.search(r"\b(bar|barrier|shfl)\.", text))
        self.places, self.lines, self.entries = {}, [PRELUDE], []
        self.static_shared, self.opening = 0, ""
        for statement in STATEMENT.findall(text):
            self.lines.append(self.translated(statement.strip()))

    def translated(self, statement):
        if statement == "{":
            opening, self.opening = self.opening, ""
            return "{" + opening
        if statement == "}":
            return ";}"
        if statement.endswith(":"):
            return f"{c_name(statement[:-1])}:;"
        if re.match(r"(\.\w+\s+)?\.(entry|func)\b", statement):
            return self.function(statement)
        if statement.startswith(".reg"):
            return self.registers(statement)
        if statement.startswith(".pragma"):
            return ""
        if variable := VARIABLE.match(statement):
            return self.variable(variable)
        return Instruction(statement, self.places).in_c()

    def function(self, header):
        """It gets the address of each parameter, after that of its result."""
        name = re.search(r"\.(?:entry|func)\s*(?:\([^)]*\))?\s*([\w$]+)", header)[1]
        signature = f"static void {c_name(name)}(Thread* thread, void** parameters)"
        if header.endswith(";"):
            return signature + ";"
        parameters = list(VARIABLE.finditer(header))
        self.opening = "int carry;" + "".join(
            f"char* {c_name(one['name'])} = parameters[{k}];" for k, one in enumerate(parameters)
        )
        if ".entry" in header:
            bounds = re.search(r"\.(?:max|req)ntid\s+([\d, ]+)", header)
            threads = bounds[1].replace(",", "*") if bounds else 1024
            self.entries.append((name, threads, [bytes_of(one) for one in parameters]))
        return signature

    def registers(self, statement):
        names = []
        for name, count in re.findall(r"([%\w$]+)(?:<(\d+)>)?\s*[,;]", statement):
            names += [f"{name}{k}" for k in range(int(count))] if count else [name]
        return f"Register {', '.join(map(c_name, names))};"

    def variable(self, variable):
        name, space = variable["name"], variable["space"]
        if space == "shared":
            # Each kernel's own arrays are counted for all the module's kernels. The dynamic one follows them.
            self.places[name] = "STATIC_SHARED" if variable["count"] == "" else self.static_shared
            self.static_shared += 0 if variable["count"] == "" else -(-bytes_of(variable) // 128) * 128
            return ""
        value = variable["value"] and re.sub(r"\b0[df]([0-9A-F]{8,16})", r"0x\1", variable["value"]).strip("{}")
        array = f"u{8 * size_of(variable['type'])} {c_name(name)}[{variable['count'] or 1}]"
        declared = f"_Alignas({max(int(variable['align'] or 8), 8)}) {array}{f' = {{{value}}}' if value else ''};"
        self.places[name] = None
        return declared + (f"u64 bytes_of_{name} = {bytes_of(variable)};" if space in ("global", "const") else "")

    def in_c(self):
        entries = (
            f"Entry entry_{name} = {{{c_name(name)}, {threads}, STATIC_SHARED, {self.waits:d}, {len(sizes)}, "
            f"(u32[]){{{', '.join(map(str, sizes))}}}}};"
            for name, threads, sizes in self.entries
        )
        return "\n".join([f"#define STATIC_SHARED {self.static_shared}", *self.lines, *entries])


if __name__ == "__main__":
    source = Module(sys.stdin.read().replace("\0", "\n")).in_c()
    flags = (
        "-O0",
        "-w",
        "-shared",
        "-fPIC",
        "-fwrapv",
        "-ffp-contract=off",
        "-frounding-math",
        "-Wl,-Bsymbolic",
        "-pipe",
    )
    command = ["cc", *flags, f"-I{HERE}", "-xc", "-", "-lm", "-o", sys.argv[1]]
    sys.exit(subprocess.run(command, input=source, text=True).returncode)
