"""The support policy, as code and as the text that an agent reads. Both use the thresholds defined here."""

from bisect import bisect_right
from math import inf
from typing import get_args

from opsgym.envs.shared.data_files import load
from opsgym.envs.tickets.models import Facts, Ground, Kind, Labels, Measure, Remedy
from opsgym_services.records import Department, Urgency

URGENCIES: tuple[Urgency, ...] = get_args(Urgency)
DEPARTMENTS: tuple[Department, ...] = get_args(Department)

URGENCY_THRESHOLDS: dict[Measure, tuple[int, ...]] = {"amount": (50, 250, 1000), "people": (5, 20), "days": (5, 15)}
"""Urgency rises by one level at each of these figures."""
REFUND_LIMIT = 500
MANAGER_FROM: dict[Measure | None, int] = {"amount": 2500, "days": 30}
REPEATS = 2
LOYAL_DAYS = 730
HOURS: dict[Urgency, int] = {"critical": 1, "high": 4, "medium": 24, "low": 48}

_FIRST_LEVEL: dict[Kind, Urgency] = {"safety": "critical", "security": "critical", "outage": "medium"}
_REMEDIES: dict[Kind, Remedy] = {
    "safety": "unplug",
    "security": "security",
    "money": "refund",
    "outage": "engineer",
    "overdue": "chase",
    "glitch": "engineer",
    "request": "details",
    "conduct": "review",
}
_SECTIONS: dict[str, str] = {
    name: text.format(
        **{str(measure): steps for measure, steps in URGENCY_THRESHOLDS.items()},
        refund_limit=REFUND_LIMIT,
        manager_from=MANAGER_FROM,
        repeats=REPEATS,
        loyal_days=LOYAL_DAYS,
        hours=HOURS,
    )
    for name, text in load("tickets", "policy.toml").items()
}


def written_policy(*sections: str) -> str:
    """The named sections of `data/policy.toml`, or all of them if none is named."""
    return "\n\n".join(_SECTIONS[name] for name in sections or _SECTIONS)


def label(facts: Facts) -> Labels:
    problem = facts.problem
    kind = problem.kind
    amount = facts.figure if kind == "money" else 0
    grounds: dict[Ground, bool] = {
        "safety": kind == "safety",
        "security": kind == "security",
        "legal": facts.stance == "legal",
        "amount": amount > REFUND_LIMIT,
        "repeat": facts.unresolved >= REPEATS,
        "leaving": facts.stance == "leaving" and facts.account_age_days >= LOYAL_DAYS,
    }
    large = facts.figure >= MANAGER_FROM.get(problem.measure, inf)
    for_manager = large or facts.stance in ("legal", "manager")
    return Labels(
        urgency=_urgency(facts),
        department="manager" if for_manager else problem.topic,
        grounds=tuple(ground for ground, holds in grounds.items() if holds),
        remedy="review" if grounds["amount"] else _REMEDIES[kind],
    )


def _urgency(facts: Facts) -> Urgency:
    problem = facts.problem
    level = URGENCIES.index(_FIRST_LEVEL.get(problem.kind, "low"))
    if measure := problem.measure:
        level += bisect_right(URGENCY_THRESHOLDS[measure], facts.figure)
    if facts.tier == "enterprise":
        level += 1
    if facts.stance == "legal":
        level = max(level, URGENCIES.index("high"))
    return URGENCIES[min(level, len(URGENCIES) - 1)]
