import argparse
from pathlib import Path

import jax

from .costs import measure_costs
from .exploring import compare_explorers
from .reading import compare_reading
from .rules import compare_rules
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
    rules = compare_rules(arguments.quick)
    rules.to_csv(arguments.output / "bench.rules.csv", index=False)
    print(f"\n{rules.to_string(index=False, float_format='{:.3g}'.format)}")
    explorers = compare_explorers(arguments.quick)
    explorers.to_csv(arguments.output / "bench.exploring.csv", index=False)
    print(f"\n{explorers.to_string(index=False, float_format='{:.3g}'.format)}")
    costs = measure_costs(arguments.quick)
    costs.to_csv(arguments.output / "bench.costs.csv", index=False)
    print(f"\n{costs.to_string(index=False, float_format='{:.3g}'.format)}")
    print(f"\n{compare_reading(arguments.quick).to_string(index=False, float_format='{:.3g}'.format)}")
    for table in (speed, rules, explorers):
        if not table.agrees.all():
            parser.exit(1, f"These disagree with jaxq:\n{table[~table.agrees]}\n")
    print("\nAll results agree.")


if __name__ == "__main__":
    main()
