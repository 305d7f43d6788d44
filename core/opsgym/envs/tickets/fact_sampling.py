"""Draws the facts of a ticket, so that its three labels are uniform and independent of each other.

Every possible outline of a ticket is labelled once by the policy, and grouped by its labels. A draw picks the labels
first and then an outline. So one label, or the labels of other tickets, reveals nothing about another.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product
from random import Random
from typing import Literal, NamedTuple

from opsgym.envs.tickets.models import PROBLEMS, Facts, Measure, Problem, Stance
from opsgym.envs.tickets.support_policy import DEPARTMENTS, LOYAL_DAYS, REPEATS, URGENCIES, label
from opsgym_services.records import Department, Urgency

Question = Literal["urgency", "department"]
Band = tuple[int, int]

# No threshold of the policy falls inside a band.
_BANDS: dict[Measure, tuple[Band, ...]] = {
    "amount": ((14, 49), (50, 249), (250, 499), (501, 999), (1000, 2499), (2500, 6000)),
    "people": ((2, 4), (5, 19), (20, 60)),
    "days": ((2, 4), (5, 14), (15, 29), (30, 55)),
}
_STANCE_WEIGHTS: dict[Stance | None, float] = {None: 1, "legal": 0.3, "manager": 0.1, "leaving": 0.08}
_ENTERPRISE_WEIGHT = 0.2
_REPEAT_WEIGHT = 0.1
_RISK_WEIGHTS = {"safety": 8, "security": 3}  # these kinds fit few labels, so they would otherwise be rare
# The figure decides the department less often than the urgency, so it is withheld more often when it does.
_WITHHELD_SHARE: dict[Question, float] = {"urgency": 0.3, "department": 0.45}


class Outline(NamedTuple):
    """The facts that decide a ticket's labels, with a band in place of the exact figure."""

    facts: Facts
    band: Band
    weight: float


def bands(problem: Problem) -> tuple[Band, ...]:
    every = _BANDS[problem.measure] if problem.measure else ((0, 0),)
    return tuple(band for band in every if problem.most is None or band[1] <= problem.most)


def stances(problem: Problem) -> tuple[Stance, ...]:
    """The stances that a customer could realistically take over this problem."""
    if problem.mild or problem.kind == "request":
        return ()
    return ("manager", "leaving") if problem.kind == "glitch" else ("legal", "manager", "leaving")


def can_recur(problem: Problem) -> bool:
    return not problem.mild and problem.kind not in ("safety", "security", "conduct")


def _outlines(problem_id: str, problem: Problem) -> Iterator[Outline]:
    repeats = (False, True) if can_recur(problem) else (False,)
    for band, stance, enterprise, repeat in product(bands(problem), (None, *stances(problem)), (False, True), repeats):
        weight = _STANCE_WEIGHTS[stance] * _RISK_WEIGHTS.get(problem.kind, 1) / len(bands(problem))
        weight *= (_ENTERPRISE_WEIGHT if enterprise else 1) * (_REPEAT_WEIGHT if repeat else 1)
        for age in (0, LOYAL_DAYS) if stance == "leaving" else (0,):
            facts = Facts(
                problem_id=problem_id,
                figure=band[0],
                stance=stance,
                tier="enterprise" if enterprise else "standard",
                account_age_days=age,
                unresolved=REPEATS * repeat,
            )
            yield Outline(facts, band, weight)


@cache
def outlines() -> dict[tuple[Urgency, Department, bool], list[Outline]]:
    grouped = defaultdict(list)
    for problem_id, problem in PROBLEMS.items():
        for outline in _outlines(problem_id, problem):
            labels = label(outline.facts)
            grouped[labels.urgency, labels.department, labels.escalate].append(outline)
    return dict(grouped)


def outline_probabilities(gaps_in: Question) -> Iterator[Outline]:
    """Each outline that `draw_facts` can give, with its figure shown and withheld, weighted by its probability."""
    for group in outlines().values():
        total = math.fsum(each.weight for each in group) * len(outlines())
        for facts, band, weight in group:
            withheld = _WITHHELD_SHARE[gaps_in] if depends_on_figure(facts, gaps_in) else 0
            yield Outline(facts, band, weight / total * (1 - withheld))
            if withheld:
                yield Outline(facts.replace(withheld=True), band, weight / total * withheld)


def draw_facts(rng: Random, gaps_in: Question) -> Facts:
    """Sometimes withholds the figure, but only if the answer to `gaps_in` depends on it."""
    grouped = outlines()[rng.choice(URGENCIES), rng.choice(DEPARTMENTS), rng.random() < 0.5]
    facts = draw_details(rng, rng.choices(grouped, [each.weight for each in grouped])[0])
    withheld = rng.random() < _WITHHELD_SHARE[gaps_in] and depends_on_figure(facts, gaps_in)
    return facts.replace(withheld=True) if withheld else facts


def draw_details(rng: Random, outline: Outline) -> Facts:
    """Draws the facts that the outline leaves open. None of them changes a label."""
    facts, problem = outline.facts, outline.facts.problem
    loyal = facts.account_age_days >= LOYAL_DAYS if facts.stance == "leaving" else rng.random() < 0.5
    return facts.replace(
        figure=draw_figure(rng, problem, outline.band),
        tier=facts.tier if facts.tier == "enterprise" else rng.choice(("standard", "premium")),
        account_age_days=rng.randint(LOYAL_DAYS, 2900) if loyal else rng.randint(200, LOYAL_DAYS - 1),
        unresolved=facts.unresolved + (can_recur(problem) and rng.random() < 0.25),
    )


def draw_figure(rng: Random, problem: Problem, band: Band) -> float:
    cents = rng.choice((0, 50, rng.randrange(100))) if problem.measure == "amount" else 0
    return (rng.randint(*band) * 100 + cents) / 100


def depends_on_figure(facts: Facts, question: Question) -> bool:
    if facts.problem.measure is None:
        return False
    least, most = bands(facts.problem)[0][0], bands(facts.problem)[-1][1]
    return len({getattr(label(facts.replace(figure=figure)), question) for figure in (least, most)}) > 1
