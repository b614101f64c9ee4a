"""What the commands print and store."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from ..results.result import Result

MOST_ROWS = 200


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


def check_output(path: Path | None, *suffixes: str) -> None:
    """Before the work, so that none is lost to a slip in the name."""
    if path is not None and (path.suffix.lower() not in suffixes or not path.parent.is_dir() or path.is_dir()):
        raise ValueError(
            f"Cannot write {path}. Give a name that ends in {' or '.join(suffixes)}, in a folder that exists."
        )


def report(result: "Result", output: Path | None, as_json: bool) -> None:
    if output is not None:
        result.to_csv(output) if output.suffix.lower() == ".csv" else result.save(output)
    means = result.tail_average.mean("run")
    if as_json:
        settings = {name: getattr(result, name) for name in ("gamma", "steps", "burn_in", "seed", "engine")}
        labels = {f"{dim}s": means[dim].values.tolist() for dim in means.dims}
        print_json(settings | {"runs": result.data.sizes["run"]} | labels | {"tail_average": means.values.tolist()})
        return
    print(f"{result!r}\n\nThe tail average, as a mean over runs:")
    print_table(means.to_series().unstack("stepsize", sort=False).dropna(how="all"))
    if output is not None:
        print(f"Stored in {output}")
