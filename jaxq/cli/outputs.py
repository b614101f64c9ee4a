"""What the commands print and store."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .interrupts import orderly_interrupt

if TYPE_CHECKING:
    import pandas as pd

    from jaxq import Result

MOST_ROWS = 200
EPISODES = ("episode_return", "episode_length")


def print_json(content: dict[str, Any]) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        value = value.item() if hasattr(value, "item") else value
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(plain(content), ensure_ascii=False, allow_nan=False))


def print_table(frame: "pd.DataFrame", index: bool = True) -> None:
    print(frame.to_string(index=index, max_rows=MOST_ROWS, na_rep="-", float_format="{:.6g}".format))
    if len(frame) > MOST_ROWS:
        print(f"{len(frame):,} rows. --json gives them all.")


def report(result: "Result", output: Path | None, as_json: bool) -> None:
    from ..simulation.result import study_of  # it loads JAX, which other commands do without

    if output is not None:
        store = result.to_csv if output.suffix.lower() == ".csv" else result.save
        with orderly_interrupt():
            store(output)
    means = result.tail_average.mean("run")
    if as_json:
        settings = {name: getattr(result, name) for name in ("gamma", "steps", "burn_in", "seed", "engine", "device")}
        study = study_of(result, "report")
        settings |= {"rule": study.rule.name, "params": study.params, "dims": means.dims}
        labels = {f"{dim}s": means[dim].values.tolist() for dim in means.dims if dim not in study.swept}
        recorded = {"tail_average": means} | {
            name: result.data[name].mean("run") for name in EPISODES if name in result.data
        }
        tables = {name: mean.values.tolist() for name, mean in recorded.items()}
        print_json(settings | {"runs": result.data.sizes["run"]} | labels | tables)
        return
    print(f"{result!r}\n\nThe tail average, as a mean over runs:")
    # Before pandas 3, unstack(sort=False) puts numbers under the wrong labels.
    by_row = means.stack(row=[dim for dim in means.dims if dim != "stepsize"])
    print_table(by_row.dropna("row", how="all").transpose("row", "stepsize").to_pandas())
    if "episode_return" in result.data:
        over = ["run", "episode"]
        episodes = result.data[list(EPISODES)].mean(over).assign(ended=result.episode_return.count(over))
        print("\nThe recorded episodes, as a mean over runs and over the episodes that ended:")
        print_table(episodes.reset_coords(drop=True).to_dataframe())
    if output is not None:
        print(f"Stored in {output}")
