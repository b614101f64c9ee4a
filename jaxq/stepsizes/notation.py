"""The names that jaxq gives to stepsizes, as mathematics that LaTeX and Matplotlib both read."""

import re
from collections.abc import Callable

from ..common.latex import number

NUMBER = r"[0-9]+(?:\.[0-9]+)?(?:e[+-][0-9]+)?"
POWER_LAW = re.compile(rf"((?:{NUMBER})?(?:[kn]|\([kn][+-]{NUMBER}\)))\^(-{NUMBER})")
RESCALED_LINEAR = re.compile(rf"1/\(1\+(?:{NUMBER}|\(1−γ\))k\)")
CONSTANTS = re.compile(rf"α = ({NUMBER})(?: and ({NUMBER}))?")


def with_formulas(label: object, as_text: Callable[[str], str]) -> str:
    r"""A label in which each stepsize is mathematics, and all else has gone through `as_text`.

    A stepsize is recognised only where it stands alone between commas, spelt exactly as jaxq spells it.

    >>> print(with_formulas("mine^2, α = 0.1 and 0.2, (k+1)^-0.75", str.upper))
    MINE^2, $\alpha = 0.1$ and $0.2$, $(k+1)^{-0.75}$
    """
    return ", ".join(formula(part) or as_text(part) for part in str(label).split(", "))


def formula(name: str) -> str | None:
    if law := POWER_LAW.fullmatch(name):
        written = f"${law[1]}^{{{law[2]}}}$"
    elif RESCALED_LINEAR.fullmatch(name):
        written = f"${name}$".replace("−γ", r"-\gamma")
    elif constants := CONSTANTS.fullmatch(name):
        written = rf"$\alpha = {constants[1]}$" + (f" and ${constants[2]}$" if constants[2] else "")
    else:
        return None
    return re.sub(NUMBER, lambda found: number(found[0]), written)
