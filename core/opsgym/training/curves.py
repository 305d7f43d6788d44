"""Writes a run's training curves as CSV and SVG."""

import csv
from collections import defaultdict
from pathlib import Path

from opsgym.types import Json

CURVES = ("validation", "reward", "kl", "entropy", "invalid", "unparsed", "loss")
_WIDTH, _HEIGHT, _MARGIN = 560, 110, 60


def save_curves(folder: Path, logs: list[Json]) -> None:
    """`logs` is a trainer's history, in which a step can have several entries."""
    rows: dict[int, Json] = defaultdict(dict)
    for entry in logs:
        rows[entry["step"]] |= {name: entry[name] for name in ("step", *CURVES) if name in entry}
    curves = {name: {step: row[name] for step, row in rows.items() if name in row} for name in CURVES}
    curves = {name: points for name, points in curves.items() if points}
    with (folder / "curves.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["step", *curves])
        writer.writeheader()
        writer.writerows(rows.values())
    pitch = _HEIGHT + _MARGIN
    panels = "".join(
        f'<g transform="translate({_MARGIN} {pitch * index + 30})">{_panel(name, points, max(rows))}</g>'
        for index, (name, points) in enumerate(curves.items())
    )
    (folder / "curves.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH + 2 * _MARGIN}" height="{pitch * len(curves)}" '
        f'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>{panels}</svg>\n'
    )


def _panel(name: str, values: dict[int, float], last_step: int) -> str:
    low, high = min(values.values()), max(values.values())
    across, up = _WIDTH / max(last_step, 1), _HEIGHT / (high - low or 1)
    points = " ".join(f"{step * across:.1f},{_HEIGHT - (each - low) * up:.1f}" for step, each in values.items())
    return (
        f'<text y="-8" font-weight="bold">{name}</text>'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="none" stroke="#ccc"/>'
        f'<polyline points="{points}" fill="none" stroke="#1f6feb" stroke-width="1.5"/>'
        f'<g text-anchor="end"><text x="-6" y="10">{high:.3g}</text><text x="-6" y="{_HEIGHT}">{low:.3g}</text>'
        f'<text x="{_WIDTH}" y="{_HEIGHT + 15}">step {last_step}</text></g>'
    )
