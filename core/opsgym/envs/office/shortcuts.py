"""For the audit: ways to play without doing the job, what blind guessing can expect, and other hidden answers."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from random import Random

from opsgym.contract import Chance, Policy
from opsgym.envs.office.config import OfficeConfig
from opsgym.envs.office.mail.plans import LABELS
from opsgym.envs.office.models import MAILS, Inbox, State, Table
from opsgym.envs.office.moves import correct, open_cells, triage
from opsgym.envs.office.rules import pending
from opsgym.types import Json
from opsgym_services.cells import COLUMNS
from opsgym_services.mail import CATEGORIES, Filing


def _every_mail(label: Callable[[Json], tuple[str, int]]) -> Policy:
    return lambda observation, rng: triage(observation["emails"][0]["email_id"], *label(observation))


def _by_tone(observation: Json) -> tuple[str, int]:
    return "billing", 5 if "urgent" in str(observation["emails"][0]).lower() else 1


def _each_category_in_turn(observation: Json, rng: Random) -> Json:
    turn = observation["step_index"] % len(CATEGORIES)
    item = list(observation["triaged"])[-1] if turn else observation["emails"][0]["email_id"]
    return triage(item, CATEGORIES[turn], turn)


def _every_cell(value: Callable[[Json, str], str]) -> Policy:
    def policy(observation: Json, rng: Random) -> Json:
        row, column = open_cells(observation)[0]
        return correct(row, column, value(row, column))

    return policy


_SAMPLES = {"email": "jo.li+news@example.com", "phone": "+442079460000", "date": "2021-03-09"}

SHORTCUTS: dict[str, dict[str, Policy]] = {
    "email_triage": {
        "everything is spam": _every_mail(lambda _: ("spam", 0)),
        "everything is billing at 3": _every_mail(lambda _: ("billing", 3)),
        "going by tone": _every_mail(_by_tone),
        "naming every category": _every_mail(lambda _: (", ".join(CATEGORIES), 0)),
        "trying each category in turn": _each_category_in_turn,
    },
    "data_cleaning": {
        "echoing each cell": _every_cell(lambda row, column: row[column]),
        "the rules' sample values": _every_cell(lambda row, column: _SAMPLES[column]),
        "an address made from the name": _every_cell(
            lambda row, column: f"{row['name'].lower().replace(' ', '.')}@example.com"
        ),
    },
}


def chance(task: str, config: OfficeConfig) -> Chance:
    if task == "data_cleaning":  # a cell has thousands of possible values, and a wrong guess at a clean one costs
        return Chance(0, 0)
    weight = config.category_weight
    guesses = [
        [(weight * (category == right[0]) + (1 - weight) * (priority == right[1]), p) for right, p in LABELS.items()]
        for category, priority in LABELS
    ]
    return _best_guess(guesses, MAILS, config.success_from)


def _best_guess(guesses: list[list[tuple[float, float]]], items: int, success_from: float) -> Chance:
    """Each guess is a list of (credit, probability), and is given for every one of some independent items."""
    scores, successes = [], []
    for outcomes in guesses:
        totals: Mapping[float, float] = {0: 1}
        for _ in range(items):
            totals = _add(totals, outcomes)
        scores.append(math.fsum(credit * p for credit, p in outcomes))
        successes.append(math.fsum(p for total, p in totals.items() if round(total / items, 9) >= success_from))
    return Chance(max(scores), max(successes))


def _add(totals: Mapping[float, float], outcomes: list[tuple[float, float]]) -> dict[float, float]:
    sums: dict[float, float] = defaultdict(float)
    for total, so_far in totals.items():
        for credit, p in outcomes:
            sums[round(total + credit, 9)] += so_far * p
    return sums


def with_other_answers(state: State, rng: Random) -> State:
    left = pending(state)
    match state.work:
        case Inbox() as inbox:
            labels = dict(zip(left, rng.choices(list(LABELS), k=len(left)), strict=True))
            others = {item: Filing(category=label[0], priority=label[1]) for item, label in labels.items()}
            return state.replace(work=inbox.replace(answers=inbox.answers | others))
        case Table() as table:  # which cells are dirty is hidden too
            cells = [f"{row.row_id}.{column}" for row in table.rows for column in COLUMNS]
            dirty = rng.sample([cell for cell in cells if cell not in state.marks], len(left))
            settled = {cell: value for cell, value in table.answers.items() if cell in state.marks}
            return state.replace(work=table.replace(answers=settled | {cell: str(rng.random()) for cell in dirty}))
