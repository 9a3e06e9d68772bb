"""Results as rows: printed, saved as CSV, and summed up."""

import csv
import math
import statistics
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from .cases import Case
from .measure import Reading

Row = dict[str, str]

COLUMNS = [
    *("group", "dtype", "batch", "m", "n", "k", "layout", "epilogue", "data", "peer", "target"),
    *("status", "kernel", "cgemm_us", "estimate_us", "peer_us", "ratio", "error", "peer_error", "hardware"),
]
LINE = "{:6} {:17} {:22} {:6} {:>10} {:>10} {:>7} {:>6} {:>10} {:5} {:>6} {:>7} {:>7} {:>7}  {}"
HEADING = LINE.format(
    *("group", "type", "M x N x K", "layout", "cgemm us", "model us", "TFLOP/s", "GB/s", "peer us", "peer"),
    *("ratio", "target", "error", "peer's", "kernel"),
)


def _number(value: float | None, form: str) -> str:
    return "" if value is None or math.isnan(value) else format(value, form)


def make_row(
    case: Case, ours: Reading, peer: Reading | None, estimate: float | None, failure: str = ""
) -> Row:
    peer = peer or Reading("")
    return {name: "" if value is None else str(value) for name, value in asdict(case).items()} | {
        "status": failure or ("ok" if ours.right else "wrong"),
        "kernel": ours.name,
        "cgemm_us": _number(ours.seconds * 1e6, ".3f"),
        "estimate_us": _number(estimate and estimate * 1e6, ".3f"),
        "peer": peer.name,
        "peer_us": _number(peer.seconds * 1e6, ".3f"),
        "ratio": _number(peer.seconds / ours.seconds if ours.right else None, ".3f"),
        "error": _number(ours.error, ".1e"),
        "peer_error": _number(peer.error, ".1e"),
    }


def misses_target(row: Row) -> bool:
    return bool(row["target"]) and (
        row["status"] != "ok" or float(row["ratio"] or "inf") < float(row["target"])
    )


def format_row(row: Row) -> str:
    case = Case.parse(row)
    ours, model, peer = (float(row[name] or "nan") for name in ("cgemm_us", "estimate_us", "peer_us"))
    return LINE.format(
        *(case.data or case.group, case.epilogue or case.dtype, case.shape, case.layout),
        *(_number(ours, ".1f"), _number(model, ".1f")),
        *(_number(case.operations / ours / 1e6, ".2f"), _number(case.bytes / ours / 1e3, ".0f")),
        *(_number(peer, ".1f"), row["peer"], _number(float(row["ratio"] or "nan"), ".2f")),
        ("< " if misses_target(row) else "") + _number(case.target, ".2f"),
        *(row["error"], row["peer_error"]),
        row["kernel"]
        + ("" if row["status"] == "ok" else f"  {row['status'].upper()[:6]}{row['status'][6:]}"),
    )


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        reader = csv.DictReader(file)
        if missing := [name for name in COLUMNS if name not in [*(reader.fieldnames or ()), "data"]]:
            raise ValueError(f"{path} lacks the columns {', '.join(missing)}")
        return [{"data": ""} | row for row in reader]


def write_rows(path: Path, rows: Iterable[Row], mode: str) -> None:
    with path.open(mode, newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        if mode == "w":
            writer.writeheader()
        writer.writerows(rows)


def _spread(ratios: list[float]) -> str:
    return f"geometric mean {statistics.geometric_mean(ratios):.2f}, minimum {min(ratios):.2f}"


def by_case(rows: list[Row]) -> dict[str, list[Row]]:
    """Where a case has several rows, the first is the planner's choice."""
    cases: dict[str, list[Row]] = {}
    for row in rows:
        cases.setdefault(",".join(row[name] for name in COLUMNS[:9]), []).append(row)
    return cases


def summary(rows: list[Row]) -> list[str]:
    cases = by_case(rows).values()
    lines = []
    for group in dict.fromkeys(row["group"] for row in rows):
        chosen = [tried[0] for tried in cases if tried[0]["group"] == group]
        if ratios := [max(float(row["ratio"]), 1e-3) for row in chosen if row["ratio"]]:
            judged = [row for row in chosen if row["target"] and (row["ratio"] or row["status"] != "ok")]
            met = f"; {sum(not misses_target(row) for row in judged)} of {len(judged)} targets met"
            lines.append(f"{group}: {len(ratios)} against the peer, {_spread(ratios)}{met * bool(judged)}")
    rivals = [tried for tried in cases if len({row["kernel"] for row in tried}) > 1]
    times = [[float(row["cgemm_us"]) for row in tried if row["status"] == "ok"] for tried in rivals]
    if choices := [min(tried) / tried[0] for tried in times if len(tried) > 1]:
        lines.append(f"the planner's choice against the best candidate: {_spread(choices)}")
    if bad := sum(row["status"] != "ok" for row in rows):
        lines.append(f"{bad} of {len(rows)} were wrong or failed")
    return lines
