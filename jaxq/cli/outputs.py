"""What the commands print and store."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .interrupts import orderly_interrupt
from .storing import store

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
    """Store the result and print its means. They are printed even if it cannot be stored."""
    try:
        if output is not None:
            with orderly_interrupt():
                store(result, output)
    finally:
        (print_as_json if as_json else print_as_text)(result)
    if output is not None and not as_json:
        print(f"Stored in {output}")


def print_as_json(result: "Result") -> None:
    from ..simulation.result import study_of  # it loads JAX, which other commands do without

    names = [name for name in ("tail_average", *EPISODES) if name in result.data]
    means, study = result.data[names].mean("run", skipna=False), study_of(result, "report")
    dims = means.tail_average.dims
    settings = {name: getattr(result, name) for name in ("gamma", "steps", "burn_in", "seed", "engine", "device")}
    settings |= {"rule": study.rule.name, "params": study.params.values, "dims": dims, "runs": result.data.sizes["run"]}
    labels = {f"{dim}s": means[dim].values.tolist() for dim in dims if dim not in study.swept}
    print_json(settings | labels | {name: means[name].values.tolist() for name in names})


def print_as_text(result: "Result") -> None:
    print(f"{result!r}\n\nThe tail average, as a mean over runs:")
    # Before pandas 3, unstack(sort=False) puts numbers under the wrong labels.
    by_row = result.tail_average.stack(row=[dim for dim in result.tail_average.dims if dim not in ("run", "stepsize")])
    means = by_row.dropna("row", how="all").mean("run", skipna=False)
    print_table(means.transpose("row", "stepsize").to_pandas())
    if "episode_return" in result.data:
        by_episode = result.data[list(EPISODES)].mean("run", skipna=False)
        episodes = by_episode.mean("episode").assign(episodes=by_episode.episode_return.count("episode"))
        print("\nThe recorded episodes that every run has ended, as a mean over runs and over those episodes:")
        print_table(episodes.reset_coords(drop=True).to_dataframe())
