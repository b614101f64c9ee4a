"""The experiments, in the order of the report. Each is a module of this package, which defines:

TITLE, CAPTION   plain text for the report
CLAIMS           {key: Claim}
FULL, QUICK      the keyword arguments of `compute`; optionally REPORT, a smaller FULL for the report
compute          (simulate, **parameters) -> {name: DataFrame}, among them "measures", a table of Measure rows.
                 `simulate` is jaxq.simulate with checkpoints, so call it in the same order every time.
SHOWN            optionally, the name of a table that the report prints
draw             (the tables, as read back from CSV) -> Figure
"""

from importlib import import_module
from types import ModuleType

FIGURES = ("figure1", "figure2")
NAMES = (
    *FIGURES,
    "figure3",
    "convergence",
    "constant_clt",
    "bias_expansion",
    "error_split",
    "bias_order",
    "ties",
    "averaged_clt",
    "clt_dependence",
    "functional_clt",
    "sandwich",
    "predicted_bias",
    "advice",
    "coverage",
)


def experiment(name: str) -> ModuleType:
    return import_module(f".{name}", __package__)
