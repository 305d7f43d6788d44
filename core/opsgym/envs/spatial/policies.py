"""The built-in policies. All of them read only the observation's text."""

import re
from collections.abc import Callable
from random import Random

from opsgym import Json, Policy
from opsgym.envs.shared import end_at_once
from opsgym.envs.spatial.geometry import RELATIONS, ZONES, zone
from opsgym_services.inventory.floor import AISLES, Cell, destination

ID = re.compile(r"ITM-\d+")
_PHRASES = {"west of": "west_of", "north of": "north_of", "same zone": "same_zone"}
_SIGNS = {"east": 1, "west": -1, "south": 1, "north": -1}


def _cells(placings: str) -> dict[str, Cell]:
    cells = {}
    for sentence in placings.split(". "):
        [aisle], [row] = re.findall(r"[Aa]isle ([A-D])\b", sentence), re.findall(r"row (\d+)", sentence)
        cells[ID.findall(sentence)[0]] = AISLES.index(aisle) + 1, int(row)
    return cells


def _move(cells: dict[str, Cell], sentence: str, *, clears: bool) -> str | None:
    """Carries out the move on `cells`, and returns the item that stood in the way."""
    [mover] = ID.findall(sentence)
    legs = {unit: int(count) * _SIGNS[way] for count, unit, way in re.findall(r"(\d+) (aisle|row)s? (\w+)", sentence)}
    target = destination(cells[mover], legs.get("aisle", 0), legs.get("row", 0))
    cleared = next((other for other, cell in cells.items() if cell == target and other != mover), None)
    if cleared and clears:
        cells[cleared] = cells[mover]
    cells[mover] = target
    return cleared


def _solve(observation: Json, distance: Callable[[int, int], int], *, clears: bool) -> Json:
    _, placings, *history = observation["scene_description"].splitlines()
    cells, question = _cells(placings), observation["question"]
    if "moves" in question:
        for sentence in history[0].split(". ") if history else ():
            _move(cells, sentence, clears=clears)
        return {"choice": _move(cells, question, clears=clears) or "none"}

    about = ID.findall(question)
    for phrase, relation in _PHRASES.items():
        if phrase in question:
            return {"choice": "yes" if RELATIONS[relation](cells[about[0]], cells[about[1]]) else "no"}
    area = zone(cells[about[0]])
    aisle, row = cells.pop(about[-1])
    closest = min(cells, key=lambda other: distance(abs(cells[other][0] - aisle), abs(cells[other][1] - row)))
    return _in_form(question, area, closest)


def _in_form(question: str, area: str, item: str) -> Json:
    if "Part" in question:
        return {"zone": area, "nearest": item}
    return {"choice": area if "zone" in question else item}


def reference(observation: Json, rng: Random) -> Json:
    return _solve(observation, lambda aisles, rows: aisles + rows, clears=True)


def baseline(observation: Json, rng: Random) -> Json:
    """Reads the floor plan, but measures distance by rows alone and forgets that a displaced item moves too."""
    return _solve(observation, lambda aisles, rows: rows, clears=False)


def choices(observation: Json) -> list[str]:
    """The items that could be the answer."""
    placings = observation["scene_description"].splitlines()[1]
    return [each for each in ID.findall(placings) if each != ID.findall(observation["question"])[-1]]


def guess(observation: Json, word: str, area: str, item: str) -> Json:
    """An action that uses whichever of `word`, `area` and `item` the question asks for."""
    question = observation["question"]
    return {"choice": word} if any(each in question for each in _PHRASES) else _in_form(question, area, item)


def random(observation: Json, rng: Random) -> Json:
    items = choices(observation) + ["none"] * ("moves" in observation["question"])
    return guess(observation, rng.choice(("yes", "no")), rng.choice(ZONES), rng.choice(items))


POLICIES: dict[str, Policy] = {"reference": reference, "baseline": baseline, "random": random, "noop": end_at_once}
