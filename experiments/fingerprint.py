"""What an experiment's numbers depend on, as one digest."""

import ast
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jaxq

LIBRARY = Path(jaxq.__file__).parent
SOURCES = (".py", ".h", ".cc", ".cu")
PRESENTATION = {"TITLE", "CAPTION", "CLAIMS", "FULL", "QUICK", "REPORT", "SHOWN"}


def fingerprint(source: Path, parameters: Mapping[str, Any]) -> str:
    """It changes with the parameters and the code that computes, but not with a figure's look or a claim's wording."""
    digest = hashlib.sha256(repr(sorted(parameters.items())).encode())
    for code in computing_code(source, set()):
        digest.update(code.encode())
    for path in sorted(LIBRARY.rglob("*")):
        if path.suffix in SOURCES and affects_numbers(path.relative_to(LIBRARY)):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def affects_numbers(path: Path) -> bool:
    part = Path(path.parts[0]).stem
    return path.stem == "numbers" if part == "plots" else part != "cli"


def computing_code(source: Path, seen: set[Path]) -> Iterator[str]:
    """The statements of a module and of the modules beside it that it imports, without those that only present."""
    seen.add(source)
    for node in ast.parse(source.read_bytes()).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            for name in [node.module] if node.module else [alias.name for alias in node.names]:
                if (sibling := source.with_name(f"{name}.py")) not in seen:
                    yield from computing_code(sibling, seen)
        if not presents(node):
            yield ast.unparse(node)


def presents(node: ast.stmt) -> bool:
    match node:
        case ast.FunctionDef(name=name):
            return name.startswith("draw")
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name in PRESENTATION
        case ast.Expr(value=ast.Constant()):
            return True
    return False
