"""Writes a run's training curves as CSV and SVG."""

import csv
from pathlib import Path

from opsgym.types import Json

CURVES = ("loss", "reward", "invalid", "unparsed")
_WIDTH, _HEIGHT, _MARGIN = 560, 110, 60


def save_curves(folder: Path, logs: list[Json]) -> None:
    rows = [each for each in logs if "loss" in each]
    names = [name for name in CURVES if rows and name in rows[0]]
    with (folder / "curves.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["step", *names], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    pitch = _HEIGHT + _MARGIN
    panels = "".join(
        f'<g transform="translate({_MARGIN} {pitch * index + 30})">{_panel(name, [row[name] for row in rows])}</g>'
        for index, name in enumerate(names)
    )
    (folder / "curves.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH + 2 * _MARGIN}" height="{pitch * len(names)}" '
        f'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>{panels}</svg>\n'
    )


def _panel(name: str, values: list[float]) -> str:
    low, high = min(values), max(values)
    across, up = _WIDTH / max(len(values) - 1, 1), _HEIGHT / (high - low or 1)
    points = " ".join(f"{index * across:.1f},{_HEIGHT - (each - low) * up:.1f}" for index, each in enumerate(values))
    return (
        f'<text y="-8" font-weight="bold">{name}</text>'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="none" stroke="#ccc"/>'
        f'<polyline points="{points}" fill="none" stroke="#1f6feb" stroke-width="1.5"/>'
        f'<g text-anchor="end"><text x="-6" y="10">{high:.3g}</text><text x="-6" y="{_HEIGHT}">{low:.3g}</text>'
        f'<text x="{_WIDTH}" y="{_HEIGHT + 15}">step {len(values)}</text></g>'
    )
