"""Draws speeds over ONNX Runtime's. As a program it redraws the manual's two charts from docs/measurements.md."""

import statistics
from pathlib import Path

from matplotlib.figure import Figure

from ort_peer import NAME as PEER

DOCS = Path(__file__).parents[1] / "docs"


def draw(suites: dict[str, list[float]], title: str, path: Path) -> None:
    """For each suite a bar for the geometric mean of its ratios, and a dot for each of them."""
    figure = Figure(figsize=(9, 1.3 + 0.42 * len(suites)), layout="constrained")
    axes = figure.subplots()
    labels = []
    for place, (suite, ratios) in enumerate(suites.items()):
        mean = statistics.geometric_mean(ratios)
        axes.barh(place, mean - 1, left=1, height=0.6, color="#9ecae1")
        axes.plot(ratios, [place] * len(ratios), "o", markersize=3.5, color="#08519c", alpha=0.6)
        labels.append(f"{suite}   {mean:.2f}×")
    axes.axvline(1, color="#555555", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    axes.set_xlabel(f"speed over {PEER}: each case, and their geometric mean")
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, fontsize=10)
    figure.savefig(path, dpi=110)


def _tabulated_ratios(text: str) -> dict[str, list[float]]:
    """Of each section that races the peer, by its heading."""
    suites = {}
    for section in text.split("\n## ")[1:]:
        heading, *lines = section.splitlines()
        table = [[cell.strip() for cell in line.split("|")] for line in lines if line.startswith("|")]
        if table and f"× {PEER}" in table[0]:
            column = table[0].index(f"× {PEER}")
            suites[heading] = [float(row[column]) for row in table[2:] if not row[1].startswith("**")]
    return suites


def main() -> None:
    models, operators = {}, {}
    for heading, ratios in _tabulated_ratios((DOCS / "measurements.md").read_text()).items():
        suite, _, unit = heading.rpartition(", ")
        if unit == "items/s":
            models[suite] = ratios
        elif unit != "tokens/s":
            operators[suite] = ratios
    draw(models, "Models", DOCS / "models.png")
    draw(operators, "Operators", DOCS / "operators.png")


if __name__ == "__main__":
    main()
