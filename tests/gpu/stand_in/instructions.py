"""What each instruction of PTX does, as C. NVIDIA's manual "Parallel Thread Execution ISA" defines them.

An approximate instruction is exact here, and none flushes tiny numbers to zero.
"""

import re

TYPE = re.compile(r"[usbf](8|16|32|64)|pred")
SPECIAL = re.compile(r"%(n?tid\.[xyz]|n?ctaid\.[xyz]|laneid)")
ROUNDING = {"rz": "FE_TOWARDZERO", "rm": "FE_DOWNWARD", "rp": "FE_UPWARD"}
TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
ORDER = {
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "lo": "<",
    "ls": "<=",
    "hi": ">",
    "hs": ">=",
}

# In these, n is the number of bits, and f ends the name of a function of float32.
FOR_ALL = {"add": "{0} + {1}", "sub": "{0} - {1}", "neg": "-{0}"}
FOR_FLOATS = FOR_ALL | {
    **{"mul": "{0} * {1}", "div": "{0} / {1}", "rcp": "1 / {0}", "rsqrt": "1 / sqrt({0})", "abs": "fabs({0})"},
    **{"fma": "fma{f}({0}, {1}, {2})", "min": "fmin({0}, {1})", "max": "fmax({0}, {1})", "sqrt": "sqrt{f}({0})"},
    **{"ex2": "exp2({0})", "lg2": "log2({0})", "sin": "sin({0})", "cos": "cos({0})", "tanh": "tanh({0})"},
    "copysign": "copysign({1}, {0})",
}
FOR_INTEGERS = FOR_ALL | {
    **{"and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}", "not": "~{0}", "abs": "{0} < 0 ? -{0} : {0}"},
    **{"min": "{0} < {1} ? {0} : {1}", "max": "{0} > {1} ? {0} : {1}"},
    **{"div": "{1} ? (__int128){0} / {1} : -1", "rem": "{1} ? (__int128){0} % {1} : {0}"},
    **{"popc": "__builtin_popcountll({0})", "clz": "{0} ? __builtin_clzll({0}) - (64 - {n}) : {n}"},
}
ATOMIC = FOR_INTEGERS | {"exch": "{1}", "cas": "{0} == {1} ? {2} : {0}"}


def c_name(name):
    return "ptx_" + name.replace("%", "reg_")


def size_of(kind):
    return 1 if kind == "pred" else int(kind[1:]) // 8


def c_type(kind):
    return "u8" if kind == "pred" else kind.replace("b", "u")


def split(operands):
    return [part.strip() for part in re.findall(r"\s*(\{[^}]*\}|\([^)]*\)|[^,]+)", operands) if part.strip()]


def members(operand):
    return split(operand.strip("{}()"))


class Instruction:
    def __init__(self, statement, places):
        """`places` has the offset of each array in shared memory, and None for any other array."""
        self.statement, self.places = statement, places
        self.guard, opcode, operands = re.match(r"(?:@(\S+)\s+)?([\w.:]+)\s*(.*);", statement, re.DOTALL).groups()
        self.name, *self.options = opcode.split(".")
        self.types = [c_type(option) for option in self.options if TYPE.fullmatch(option)]
        self.type = self.types[-1] if self.types else "u32"
        self.is_float, self.bits = self.type[0] == "f", 8 * size_of(self.type)
        self.operands = split(operands)

    def in_c(self):
        line = getattr(self, f"do_{self.name}", self.arithmetic)(*self.operands)
        if mode := self.option_in(ROUNDING):
            line = f"fesetround({ROUNDING[mode]}); {line} fesetround(FE_TONEAREST);"
        return f"if ({self.read(self.guard, 'u8')}) {{{line}}}" if self.guard else line

    def option_in(self, names):
        return next((option for option in self.options if option in names), None)

    def unknown(self):
        raise NotImplementedError(f"The stand-in does not know this instruction: {self.statement}")

    def read(self, operand, kind=None):
        kind = kind or self.type
        if operand[0] == "!":
            return f"!{self.read(operand[1:], kind)}"
        if special := SPECIAL.fullmatch(operand):
            return f"thread->{special[1]}"
        if operand[:2].lower() in ("0d", "0f"):
            return f"(Register){{.as_u64 = 0x{operand[2:]}}}.as_{kind}"
        if operand[0] in "-0123456789":
            return f"(({kind}){operand.rstrip('U')}ull{' & 1' if 'pred' in self.options else ''})"
        if operand in self.places:
            return f"(u64){c_name(operand) if self.places[operand] is None else self.places[operand]}"
        return f"{c_name(operand)}.as_{kind}"

    def write(self, operand, value, kind=None):
        """An integer fills its register, which may be wider than its type."""
        kind = kind or self.type
        if operand == "_":
            return ""
        if kind[0] == "f":
            return f"{c_name(operand)}.as_{kind} = {value};"
        return f"{c_name(operand)}.as_u64 = ({kind})({value}){' & 1' if 'pred' in self.options else ''};"

    def arithmetic(self, result=None, *inputs):
        formula = (FOR_FLOATS if self.is_float else FOR_INTEGERS).get(self.name)
        if not formula or self.option_in(("sat", "cc", "relu", "xorsign")) or not self.types:
            self.unknown()
        values = list(map(self.read, inputs))
        value = formula.format(*values, n=self.bits, f="f" * (self.bits == 32))
        if "NaN" in self.options:
            value = f"isunordered({values[0]}, {values[1]}) ? NAN : {value}"
        return self.write(result, value)

    def do_mul(self, result, a, b, c="0"):
        if self.is_float:
            return self.arithmetic(result, a, b)
        kind = f"{self.type[0]}{2 * self.bits}" if "wide" in self.options else self.type
        product = f"(__int128){self.read(a)} * {self.read(b)} >> {self.bits if 'hi' in self.options else 0}"
        return self.summed(result, f"(u{kind[1:]})({product})", "+", self.read(c, f"u{kind[1:]}"), kind)

    do_mad = do_madc = do_mul

    def do_add(self, result, a, b):
        if self.is_float or "sat" in self.options:
            return self.arithmetic(result, a, b)
        sign, unsigned = "+" if self.name.startswith("add") else "-", f"u{self.bits}"
        return self.summed(result, self.read(a, unsigned), sign, self.read(b, unsigned), self.type)

    do_addc = do_sub = do_subc = do_add

    def summed(self, result, a, sign, b, kind):
        """A name that ends in c takes in the carry, and the option cc gives it out."""
        total = f"(__int128){a} {sign} {b}" + f" {sign} carry" * self.name.endswith("c")
        if "cc" not in self.options:
            return self.write(result, total, kind)
        return f"{{__int128 total = {total}; carry = total >> {self.bits} & 1; {self.write(result, 'total', kind)}}}"

    def do_shl(self, result, a, count):
        count, sign = self.read(count, "u32"), "<<" if self.name == "shl" else ">>"
        return self.write(result, f"(__int128){self.read(a)} {sign} ({count} < 64 ? {count} : 64)")

    do_shr = do_shl

    def do_shf(self, result, low, high, count):
        count, both = self.read(count), f"((u64){self.read(high)} << 32 | {self.read(low)})"
        count = f"({count} & 31)" if "wrap" in self.options else f"({count} < 32 ? {count} : 32)"
        return self.write(result, f"{both} << {count} >> 32" if "l" in self.options else f"{both} >> {count}")

    def do_bfe(self, result, a, start, length):
        start, length = self.read(start, "u8"), self.read(length, "u8")
        on_top = f"({self.type[0]}64)((u64){self.read(a)} << (64 - {start} - {length}))"
        return self.write(result, f"{length} ? {on_top} >> (64 - {length}) : 0")

    def do_bfi(self, result, a, b, start, length):
        start, length = self.read(start, "u8"), self.read(length, "u8")
        mask = f"((((__int128)1 << {length}) - 1) << {start})"
        return self.write(result, f"{self.read(b)} & ~{mask} | (u64){self.read(a)} << {start} & {mask}")

    def do_prmt(self, result, a, b, choices):
        if len(self.options) > 1:
            self.unknown()
        both, parts = f"((u64){self.read(b)} << 32 | {self.read(a)})", []
        for k in range(4):
            choice = f"({self.read(choices)} >> {4 * k})"
            parts.append(f"(u32)(u8)((s8)({both} >> 8 * ({choice} & 7)) >> ({choice} & 8 ? 7 : 0)) << {8 * k}")
        return self.write(result, " | ".join(parts))

    def do_setp(self, result, a, b):
        a, b, test = self.read(a), self.read(b), self.options[0]
        if self.option_in(("and", "or", "xor")):
            self.unknown()
        if test in ("nan", "num"):
            value = f"{'!' * (test == 'num')}isunordered({a}, {b})"
        else:
            value = f"{a} {ORDER[test[:2]]} {b}"
            if self.is_float:
                value = f"isunordered({a}, {b}) ? {test.endswith('u'):d} : {value}"
        return self.write(result, value, "u8")

    def do_selp(self, result, a, b, condition):
        return self.write(result, f"{self.read(condition, 'u8')} ? {self.read(a)} : {self.read(b)}")

    def do_mov(self, result, source):
        kind = f"u{self.bits}"
        if source[0] == "{":
            width = self.bits // len(members(source))
            parts = (f"(u64){self.read(one, f'u{width}')} << {k * width}" for k, one in enumerate(members(source)))
            return self.write(result, " | ".join(parts), kind)
        width = self.bits // len(members(result))
        return "".join(
            self.write(one, f"{self.read(source, kind)} >> {k * width}", f"u{width}")
            for k, one in enumerate(members(result))
        )

    def do_cvt(self, result, source):
        if len(self.types) != 2 or "f16" in self.types:
            self.unknown()
        kind, value = self.types[0], self.read(source)
        if whole := self.option_in(TO_WHOLE):
            value = f"{TO_WHOLE[whole]}({value})"
        if kind[0] != "f" and (self.is_float or "sat" in self.options):
            top = 2 ** (8 * size_of(kind) - (kind[0] == "s"))
            low = -top if kind[0] == "s" else 0
            nan = 2 ** (8 * size_of(kind) - 1) if "64" in kind + self.type else 0
            inside = f"{value} >= {top}.0L ? {top - 1}ull : {value} <= {low}.0L ? {low}ull : ({kind}){value}"
            value = f"{value} != {value} ? {nan}ull : {inside}"
        elif "sat" in self.options:
            value = f"fmin(fmax({value}, 0), 1)"
        return self.write(result, value, kind)

    def do_cvta(self, result, source):
        base = "(u64)thread->shared" if "shared" in self.options else 0
        return self.write(result, f"{self.read(source)} {'-' if 'to' in self.options else '+'} {base}")

    def at(self, address, count=1):
        """A pointer to values of this instruction's type."""
        base, _, offset = address.strip("[]").partition("+")
        spaces = {option.partition(":")[0] for option in self.options}
        start = f"(u64){c_name(base)}" if "param" in spaces and base[0] != "%" else self.read(base.strip(), "u64")
        check = "in_global" if "global" in spaces else "in_shared" if "shared" in spaces else "anywhere"
        return f"{self.type}* at = {check}({start} + {offset or 0}, {count * self.bits // 8});"

    def do_ld(self, results, address):
        loads = (self.write(one, f"at[{k}]") for k, one in enumerate(members(results)))
        return f"{{{self.at(address, len(members(results)))} {''.join(loads)}}}"

    def do_st(self, address, values):
        stores = (f"at[{k}] = {self.read(one)};" for k, one in enumerate(members(values)))
        return f"{{{self.at(address, len(members(values)))} {''.join(stores)}}}"

    def do_atom(self, result, address, *values):
        """Threads take turns, so each is alone here."""
        new = ATOMIC[self.option_in(ATOMIC)].format("old", *map(self.read, values))
        return f"{{{self.at(address)} {self.type} old = *at; *at = {new}; {self.write(result, 'old')}}}"

    def do_red(self, address, value):
        return self.do_atom("_", address, value)

    def do_shfl(self, results, value, b, c, mask):
        result, _, valid = results.partition("|")
        own, b, c = "(s32)thread->laneid", f"({self.read(b, 's32')} & 31)", self.read(c, "s32")
        last = f"({own} & {c} >> 8 & 31 | {c} & 31 & ~({c} >> 8))"
        lanes = {"up": f"{own} - {b}", "down": f"{own} + {b}", "bfly": f"{own} ^ {b}"}
        lanes["idx"] = f"{own} & {c} >> 8 & 31 | {b} & ~({c} >> 8)"
        taken = self.write(result, f"value_of_lane(thread, {self.read(value)}, valid ? lane : {own})")
        within = f"lane {'>=' if 'up' in self.options else '<='} {last}"
        told = self.write(valid or "_", "valid")
        return f"{{s32 lane = {lanes[self.option_in(lanes)]}, valid = {within}; {taken} {told}}}"

    def do_bar(self, *operands):
        if "sync" not in self.options or len(operands) > 1:
            self.unknown()
        return "wait_for_warp(thread);" if "warp" in self.options else "wait_for_block(thread);"

    do_barrier = do_bar

    def do_bra(self, label):
        return f"goto {c_name(label)};"

    def do_call(self, *operands):
        (function,) = (one for one in operands if one[0] != "(")
        given = (c_name(name) for one in operands if one[0] == "(" for name in members(one))
        return f"{c_name(function)}(thread, (void*[]){{{', '.join(given)}}});"

    def do_ret(self):
        return "return;"

    def do_trap(self):
        return "trap();"

    def do_griddepcontrol(self):
        """It orders overlapping kernels, and none overlap here."""
        return ""
