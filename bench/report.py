"""Writes the benchmark's rows as Markdown tables and as a chart."""

import statistics
from pathlib import Path

import charts
from ort_peer import NAME as PEER
from timing import Row


def _by_suite(rows: list[Row]) -> dict[str, list[Row]]:
    suites: dict[str, list[Row]] = {}
    for row in rows:
        suites.setdefault(row.suite, []).append(row)
    return suites


def ratio(row: Row, peer: str) -> float:
    return row.rate("kernelry") / row.rate(peer)


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def _table(suite: str, rows: list[Row]) -> str:
    names = list(rows[0].seconds)
    header = ["Case", *names, *(f"× {peer}" for peer in names[1:])]
    lines = [f"### {suite}, {rows[0].unit}", "", f"| {' | '.join(header)} |", "| --- |" + " ---: |" * (len(header) - 1)]
    for row in rows:
        rates = [f"{_figure(row.rate(name))} ±{row.spread(name):.0%}" for name in names]
        lines.append(f"| {' | '.join([row.case, *rates, *(f'{ratio(row, peer):.2f}' for peer in names[1:])])} |")
    for title, summary in (("Geometric mean", statistics.geometric_mean), ("Lowest", min)):
        ratios = [f"**{summary([ratio(row, peer) for row in rows]):.2f}**" for peer in names[1:]]
        lines += [f"| {' | '.join([f'**{title}**', *[''] * len(names), *ratios])} |"] * (len(rows) > 1)
    notes = [f"- {row.case}, {note}: {_figure(value)}" for row in rows for note, value in row.notes.items()]
    return "\n".join(lines + [""] * bool(notes) + notes) + "\n"


def tables(rows: list[Row]) -> str:
    return "\n".join(_table(suite, members) for suite, members in _by_suite(rows).items())


def write_chart(rows: list[Row], title: str, path: Path) -> None:
    ratios = {suite: [ratio(row, PEER) for row in members] for suite, members in _by_suite(rows).items()}
    charts.draw(ratios, title, path)
