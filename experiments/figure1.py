import jaxq

from .claims import Tables
from .error_curves import draw, joined, measure_curves, observations
from .problems import grids
from .statistics import Simulate

__all__ = ["compute", "draw"]

TITLE = "Figure 1: tail averages and extrapolation"
CAPTION = "The ℓ1 error from q₀ = 0, averaged over the window k/2 … k: the mean over runs, and a 10–90% band."
CLAIMS = observations("Zhang and Xie, Section 5")
FULL = {"steps": 2 * 10**7, "runs": 200}
QUICK = {"steps": 10**5, "runs": 16}


def compute(simulate: Simulate, *, steps: int, runs: int) -> Tables:
    found = [measure_curves(simulate, mdp, jaxq.solve(mdp).q, steps=steps, runs=runs) for mdp in grids()]
    return joined(found)
