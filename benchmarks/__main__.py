import argparse
from pathlib import Path

import jax

from .costs import measure_costs
from .speed import compare

CASE = ["kind", "states", "runs", "stepsizes"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks", description="Run it on an otherwise idle machine.")
    parser.add_argument("--quick", action="store_true", help="little work, to check that everything runs")
    parser.add_argument("--output", type=Path, default=Path("output"))
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)

    speed = compare(arguments.quick)
    speed.to_csv(arguments.output / "bench.speed.csv", index=False)
    print(f"\n{jax.devices()[0].device_kind}, JAX {jax.__version__}, float64")
    for figure in ("million updates a second", "compile seconds", "peak MB"):
        table = speed.pivot_table(figure, CASE, "program", sort=False)
        print(f"\n{figure}\n{table.to_string(na_rep='-', float_format='{:.4g}'.format)}")
    costs = measure_costs(arguments.quick)
    costs.to_csv(arguments.output / "bench.costs.csv", index=False)
    print(f"\n{costs.to_string(index=False, float_format='{:.3g}'.format)}")
    if not speed.agrees.all():
        parser.exit(1, f"These disagree with jaxq:\n{speed[~speed.agrees]}\n")
    print("\nAll results agree.")


if __name__ == "__main__":
    main()
