import jaxq

from .claims import Tables
from .error_curves import draw, joined, measure_curves, observations
from .statistics import Simulate

__all__ = ["compute", "draw"]

TITLE = "Figure 3: linear features"
CAPTION = (
    "As Figure 1, for θ from θ* + 10. The paper does not give its random problem, so these are the first three seeds."
)
CLAIMS = observations("Zhang and Xie, Appendix G")
FULL = {"steps": 4 * 10**6, "runs": 64}
QUICK = {"steps": 2 * 10**4, "runs": 8}


def compute(simulate: Simulate, *, steps: int, runs: int) -> Tables:
    found = []
    for seed in range(3):
        mdp = jaxq.envs.random_mdp(20, 5, gamma=0.5, seed=seed)
        features = jaxq.envs.random_features(mdp, d=10, seed=seed)
        theta = jaxq.theory.linear_fixed_point(mdp, features)
        found.append(
            measure_curves(
                simulate, mdp, theta, steps=steps, runs=runs, rule=jaxq.rules.linear(features), q0=theta + 10
            )
        )
    return joined(found)
