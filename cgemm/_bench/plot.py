"""Draws each case's speed over its peer's."""

from pathlib import Path

from .cases import Case
from .report import Row

TITLES = {
    "half": "16-bit floats",
    "shapes": "Skinny, odd and batched",
    "types": "Other types",
    "slices": "Wide types",
    "fused": "Fused epilogues",
    "call": "Cost of a call",
    "host": "NumPy arrays through the GPU",
    "cpu": "CPU",
}
PEERS = {"torch": "PyTorch", "cupy": "CuPy", "numpy": "NumPy", "plain": "the plain product"}
FASTER, SLOWER = "#2a78b5", "#d9822b"
INCHES_A_LINE = 0.19


def plot(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    lines: list[str | Row] = []
    for group in dict.fromkeys(row["group"] for row in rows if row["ratio"]):
        members = [row for row in rows if row["group"] == group and row["ratio"]]
        peers = " or ".join(dict.fromkeys(PEERS.get(row["peer"], row["peer"]) for row in members))
        lines += [f"{TITLES.get(group, group)}, against {peers}", *members]
    if not lines:
        raise ValueError("no case has both a right result and a peer, so there is nothing to plot")

    # Two columns, parted at the heading nearest the middle, keep a long table on one screen.
    headings = [index for index, line in enumerate(lines) if isinstance(line, str)]
    middle = min(headings, key=lambda index: abs(index - len(lines) / 2)) if len(lines) > 40 else 0
    columns = [column for column in (lines[:middle], lines[middle:]) if column]
    height = max(map(len, columns))
    figure = Figure((6.5 * len(columns), 1.2 + INCHES_A_LINE * height), layout="constrained")
    figure.suptitle(f"cgemm's speed over its peer's, on {max((row['hardware'] for row in rows), key=len)}")
    for axes, column in zip(figure.subplots(1, len(columns), squeeze=False)[0], columns, strict=True):
        bars = {index: row for index, row in enumerate(column) if not isinstance(row, str)}
        ratios = [max(float(row["ratio"]), 1e-3) for row in bars.values()]
        colours = [FASTER if ratio >= 1 else SLOWER for ratio in ratios]
        axes.barh(list(bars), [ratio - 1 for ratio in ratios], left=1, color=colours)
        for index, ratio in zip(bars, ratios, strict=True):
            axes.text(1.04 * max(ratio, 1), index, f"{ratio:.2f}", va="center", size=8)
        axes.set_yticks(list(bars), [_label(Case.parse(row)) for row in bars.values()], size=8)
        for index, heading in enumerate(column):
            if isinstance(heading, str):
                box = {"color": "white", "pad": 1}
                axes.text(0, index, heading, va="center", size=9, weight="bold", bbox=box,
                          transform=axes.get_yaxis_transform())  # fmt: skip
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(xlim=(0.8 * min(0.6, *ratios), 1.6 * max(2, *ratios)), ylim=(height, -1))
        axes.set_xlabel("the peer's time over cgemm's")
        axes.spines[["left", "right", "top"]].set_visible(False)
        axes.tick_params(left=False)
    figure.savefig(path, dpi=120)


def _label(case: Case) -> str:
    return " ".join(filter(None, [case.dtype, case.epilogue, case.shape, case.layout.replace("nn", "")]))
