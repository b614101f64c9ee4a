import jaxq

from .claims import Tables
from .curves import curves, draw, joined, observations
from .measuring import Simulate
from .problems import grids

__all__ = ["compute", "draw"]

TITLE = "Figure 1: tail averages and extrapolation"
CAPTION = "The ℓ1 error from q₀ = 0, averaged over the window k/2 … k: the mean over runs, and a 10–90% band."
CLAIMS = observations("Zhang and Xie, Section 5")
FULL = {"steps": 2 * 10**7, "runs": 200}
QUICK = {"steps": 10**5, "runs": 16}


def compute(simulate: Simulate, steps: int, runs: int) -> Tables:
    found = [curves(simulate, mdp, jaxq.solve(mdp).q, steps, runs) for mdp in grids()]
    return joined(found)
