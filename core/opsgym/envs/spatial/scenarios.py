"""The tasks, and how floors and questions are generated.

Each answer is drawn first and its floor is built to fit it, so that the answers are balanced.
"""

from collections.abc import Sequence
from operator import attrgetter
from random import Random

from opsgym import Task
from opsgym.envs.spatial.geometry import CELLS, RELATIONS, ZONES, nearest, zone
from opsgym.envs.spatial.models import FloorPlan, Kind, Question, SpatialConfig, State
from opsgym.envs.spatial.prompts import NAMES, floor_text
from opsgym_services.inventory.floor import AISLES, ROWS, Cell, Item

TASKS = {
    "object_location": Task("Answer one question on where an item stands.", "easy", 1),
    "multi_constraint_query": Task("Give one item's zone and another's nearest item, three times.", "medium", 3),
    "movement_prediction": Task("Follow five moves, and name what stands where each one ends.", "hard", 5),
}
KINDS: dict[str, tuple[Kind, ...]] = {
    "object_location": ("west_of", "north_of", "same_zone", "zone", "nearest"),
    "multi_constraint_query": ("zone_and_nearest",),
    "movement_prediction": ("move",),
}
_IDS = [f"ITM-{number}" for number in range(100, 1000)]
_ZONE_CELLS = [[cell for cell in CELLS if zone(cell) == name] for name in ZONES]


def draw(task: str, config: SpatialConfig, max_steps: int, rng: Random) -> State:
    if KINDS[task] == ("move",):
        items = _items(rng, rng.sample(CELLS, rng.randint(config.min_items, config.max_items)))
        return State(plans=(_plan(items),), questions=_moves(rng, items, max_steps))
    drawn = [_floor_and_question(config, rng.choice(KINDS[task]), rng) for _ in range(max_steps)]
    plans, asked = zip(*drawn, strict=True)
    return State(plans=plans, questions=asked)


def _floor_and_question(config: SpatialConfig, kind: Kind, rng: Random) -> tuple[FloorPlan, Question]:
    """The question is about the first item, or the first two. A retry keeps the zone or relation that was drawn."""
    size = rng.randint(config.min_items, config.max_items)
    fixed: list[Cell] = []
    expected: list[str] = []
    if kind in RELATIONS:
        holds = rng.random() < 0.5
        fixed, expected = _pair(rng, kind, holds), ["yes" if holds else "no"]
    elif kind != "nearest":
        fixed = [rng.choice(rng.choice(_ZONE_CELLS))]
        expected = [zone(fixed[0])]

    cells = _filled(rng, fixed, size)
    if kind in ("nearest", "zone_and_nearest"):
        subject = len(fixed)
        while (closest := nearest(cells[subject], cells[:subject] + cells[subject + 1 :])) is None:
            cells = _filled(rng, fixed, size)
        items = _items(rng, cells)
        expected.append(items[closest + (closest >= subject)].item_id)
    else:
        items = _items(rng, cells)
    about = [each.item_id for each in items[: 1 if kind in ("zone", "nearest") else 2]]
    return _plan(items), Question(kind=kind, about=tuple(about), expected=tuple(expected))


def _pair(rng: Random, relation: str, holds: bool) -> list[Cell]:
    while True:
        one, other = rng.choice(CELLS), rng.choice(CELLS)
        if one != other and RELATIONS[relation](one, other) == holds:
            return [one, other]


def _filled(rng: Random, fixed: list[Cell], size: int) -> list[Cell]:
    return (fixed + [cell for cell in rng.sample(CELLS, size) if cell not in fixed])[:size]


def _items(rng: Random, cells: list[Cell]) -> list[Item]:
    drawn = zip(rng.sample(_IDS, len(cells)), rng.sample(NAMES, len(cells)), cells, strict=True)
    return [Item(item_id=item_id, name=name, cell=cell) for item_id, name, cell in drawn]


def _plan(items: Sequence[Item]) -> FloorPlan:
    """Items are listed by id, so that their order does not reveal which ones the question is about."""
    floor = tuple(sorted(items, key=attrgetter("item_id")))
    return FloorPlan(floor=floor, prose=floor_text(floor))


def _moves(rng: Random, items: list[Item], count: int) -> tuple[Question, ...]:
    """Each move starts or ends at a cell that an earlier move changed, so the initial plan is not enough to answer."""
    initial = {each.cell: each.item_id for each in items}
    now = dict(initial)
    moves = []
    for _ in range(count):
        conflict = rng.random() < 0.5
        displaced = [cell for cell, item_id in now.items() if initial.get(cell) != item_id]
        start = rng.choice(displaced if displaced and rng.random() < 0.3 else list(now))
        if conflict:
            targets, changed = [cell for cell in now if cell != start], displaced
        else:
            targets, changed = [cell for cell in CELLS if cell not in now], list(initial)
        changed = [] if start in displaced else [cell for cell in changed if cell in targets]
        target = rng.choice(changed or targets)

        east = _stated_distance(rng, start[0], target[0], len(AISLES))
        south = _stated_distance(rng, start[1], target[1], ROWS)
        moves.append(Question(kind="move", about=(now[start],), east=east, south=south))
        mover = now.pop(start)
        if conflict:
            now[start] = now[target]
        now[target] = mover
    return tuple(moves)


def _stated_distance(rng: Random, start: int, end: int, wall: int) -> int:
    """The distance to state. Sometimes a move that ends at a wall is stated as one cell longer."""
    distance = end - start
    if distance and end in (1, wall) and rng.random() < 0.25:
        return distance + (1 if distance > 0 else -1)
    return distance
