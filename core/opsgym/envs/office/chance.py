"""What the best blind guess can expect, from the balance of the answers."""

import math
from collections import defaultdict
from collections.abc import Mapping

from opsgym.contract import Chance
from opsgym.envs.office.config import OfficeConfig
from opsgym.envs.office.mail.plans import LABELS
from opsgym.envs.office.models import MAILS, TICKETS
from opsgym.envs.office.support.decisions import ANSWERS


def blind_guess(task: str, config: OfficeConfig) -> Chance:
    if task == "data_cleaning":  # a cell has thousands of possible values, and a wrong guess at a clean one costs
        return Chance(0, 0)
    if task == "support_escalation":
        # The problem can be named by quoting the ticket, so a guess right in intent and field earns the whole ticket.
        # Asking has the fewest answers to choose from, which makes it the best guess.
        intent, both = 1 / len(ANSWERS), 1 / len(ANSWERS) / min(map(len, ANSWERS.values()))
        outcomes = [(1, both), (config.intent_weight, intent - both), (0, 1 - intent)]
        return _best_guess([outcomes], TICKETS, config.success_from)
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
