"""Draws a handbook from the kinds of ticket and clause in `data/`, and applies it to the facts of a request."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from random import Random
from typing import Any, Literal

from opsgym import Record
from opsgym.envs.shared.data_files import load
from opsgym_services.shop.records import Outcome

Facts = dict[str, Any]
Values = tuple[Any, ...] | dict[Literal["from", "to"], int]

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "=": operator.eq,
    "!=": operator.ne,
}


class Worded(Record):
    texts: tuple[str, ...]
    held_out_texts: tuple[str, ...] = ()
    held_out: bool = False

    def wording(self, rng: Random, held_out: bool) -> str:
        return rng.choice(self.texts + self.held_out_texts if held_out else self.texts)


class Request(Worded):
    """A kind of ticket. requests.toml explains the fields."""

    name: str
    about: str
    remedy: str
    tool: str
    amount: str = "goods"
    percent: bool = False
    n: tuple[int, ...] = (0,)
    states: tuple[str, ...] = ()
    facts: dict[str, Values] = {}
    staff: bool = False
    keywords: tuple[str, ...] = ()

    @property
    def about_stock(self) -> bool:
        return self.tool == "correct_stock"

    @property
    def needs_unshipped_order(self) -> bool:
        return bool({"open", "held"}.intersection(self.facts.get("status", ())))


class ClauseKind(Worded):
    """clauses.toml explains the fields."""

    name: str
    effect: Literal["decline", "escalate", "adjust", "waive"]
    requests: tuple[str, ...] = ()
    always: tuple[str, ...] = ()
    when: tuple[str, ...] = ()
    n: tuple[int, ...] = (0,)
    extra: tuple[int, ...] = (0,)
    by: Literal["percent_off", "times", "minus", "plus", "plus_shipping", "at_most"] | None = None
    tool: str | None = None
    offer: str | None = None
    waives: tuple[str, ...] = ()

    @cached_property
    def conditions(self) -> tuple[tuple[str, Callable[[Any, Any], bool], Any], ...]:
        """Each is a fact, a comparison and a value, where None stands for the clause's threshold."""

        def parsed(words: list[str]) -> tuple[str, Callable[[Any, Any], bool], Any]:
            if len(words) < 3:
                return words[-1], operator.eq, words[0] != "not"
            fact, sign, value = words
            return fact, _COMPARISONS[sign], None if value == "n" else int(value) if value.isdigit() else value

        return tuple(parsed(each.split()) for each in self.when)

    @property
    def blocks(self) -> bool:
        return self.effect in ("decline", "escalate")


REQUESTS = {name: Request(name=name, **fields) for name, fields in load("desk", "requests.toml").items()}
CLAUSES = {name: ClauseKind(name=name, **fields) for name, fields in load("desk", "clauses.toml").items()}
IDENTITY = CLAUSES["identity"]
_WAIVERS = [each for each in CLAUSES.values() if each.waives]
_POSITIONS = {name: position for position, name in enumerate(CLAUSES)}


@dataclass(frozen=True, slots=True)
class Clause:
    kind: ClauseKind
    number: int
    n: int
    extra: int
    waives: int | None
    text: str

    def holds(self, facts: Facts) -> bool:
        for fact, compare, value in self.kind.conditions:
            if not compare(facts[fact], self.n if value is None else value):
                return False
        return True

    def adjusted(self, amount: float, facts: Facts) -> float:
        match self.kind.by:
            case "percent_off":
                return amount * (100 - self.n) / 100
            case "times":
                return amount * self.n
            case "minus":
                return amount - self.n
            case "plus":
                return amount + self.extra
            case "plus_shipping":
                return amount + int(facts["shipping"])
            case "at_most":
                return min(amount, self.n)
        return amount


@dataclass(frozen=True, slots=True)
class Ruling:
    outcome: Outcome
    clauses: tuple[int, ...]
    tool: str | None = None
    amounts: tuple[float, ...] = ()
    """The amount before each adjustment, and after the last."""


@dataclass(frozen=True, slots=True)
class Entry:
    """One kind of ticket in a handbook, with the clauses that it lists."""

    request: Request
    n: int
    clauses: tuple[Clause, ...]

    def fact_names(self) -> list[str]:
        """The facts that its clauses read."""
        return list(dict.fromkeys(fact for clause in self.clauses for fact, _, _ in clause.kind.conditions))

    def ruling(self, facts: Facts) -> Ruling:
        holding = [each for each in self.clauses if each.holds(facts)]
        waived = [each.waives for each in holding]
        holding = [each for each in holding if each.number not in waived]
        if declines := tuple(each.number for each in holding if each.kind.effect == "decline"):
            return Ruling("declined", declines)
        if escalations := tuple(each.number for each in holding if each.kind.effect == "escalate"):
            return Ruling("escalated", escalations)

        request = self.request
        tool, base = request.tool, self.n if request.amount == "n" else facts.get(request.amount, 0)
        amounts = [base * self.n / 100 if request.percent else base]
        for clause in holding:
            tool = clause.kind.tool or tool
            amounts.append(round(clause.adjusted(amounts[-1], facts), 2))
        return Ruling("resolved", tuple(each.number for each in holding), tool, tuple(amounts))

    def line(self) -> str:
        numbers = ", ".join(str(each.number) for each in self.clauses)
        return f"- If {self.request.about}: {self.request.remedy.format(n=self.n)}. Clauses {numbers}."


@dataclass(frozen=True, slots=True)
class Depth:
    """How much of the handbook one kind of ticket lists."""

    blocking: int
    adjusting: int
    talk: bool
    """Whether the agent can question the customer."""


def draw_handbook(rng: Random, requests: Sequence[Request], depth: Depth, held_out: bool) -> dict[str, Entry]:
    """By kind of ticket. A clause that several kinds list has one number, threshold and wording."""
    listed = {request.name: _clause_names(rng, request, depth, held_out) for request in requests}
    names = sorted({name for each in listed.values() for name in each}, key=_POSITIONS.__getitem__)
    waived: dict[str, str] = {}
    for waiver in _WAIVERS:
        targets = [name for name in names if name in waiver.waives]
        if targets and (held_out or not waiver.held_out) and (depth.talk or not waived) and rng.random() < 0.5:
            waived[waiver.name] = rng.choice(targets)
    numbers = {name: number for number, name in enumerate([*names, *waived], 1)}

    clauses = []
    for name, number in numbers.items():
        kind, other = CLAUSES[name], numbers[waived[name]] if name in waived else None
        n, extra = rng.choice(kind.n), rng.choice(kind.extra)
        text = kind.wording(rng, held_out).format(n=n, extra=extra, other=other)
        clauses.append(Clause(kind, number, n, extra, other, text))
    return {
        request.name: Entry(
            request,
            rng.choice(request.n),
            tuple(each for each in clauses if waived.get(each.kind.name, each.kind.name) in listed[request.name]),
        )
        for request in requests
    }


def handbook_text(entries: Mapping[str, Entry]) -> str:
    clauses = {each.number: each.text for entry in entries.values() for each in entry.clauses}
    lines = [entry.line() for name in REQUESTS if (entry := entries.get(name))]
    return "\n".join(("Handbook", *lines, *(f"{number}. {clauses[number]}" for number in sorted(clauses))))


def available(kinds: Iterable[Request], held_out: bool) -> list[Request]:
    return [each for each in kinds if held_out or not each.held_out]


def _clause_names(rng: Random, request: Request, depth: Depth, held_out: bool) -> list[str]:
    always, blocking, adjusting = clause_pools(request.name, depth.talk, held_out)
    count = depth.blocking - sum(each.blocks and each is not IDENTITY for each in always)
    drawn = rng.sample(blocking, min(count, len(blocking)))
    drawn += rng.sample(adjusting, min(depth.adjusting, len(adjusting)))
    return [each.name for each in (*always, *drawn)]


@cache
def clause_pools(request: str, talk: bool, held_out: bool) -> tuple[tuple[ClauseKind, ...], ...]:
    """The clauses that a kind of ticket always lists, those that may block it, and those that may adjust it."""
    usable = [each for each in CLAUSES.values() if (held_out or not each.held_out) and (talk or not each.offer)]
    always = [IDENTITY] * (talk and not REQUESTS[request].staff) + [each for each in usable if request in each.always]
    optional = [each for each in usable if request in each.requests]
    return tuple(always), tuple(each for each in optional if each.blocks), tuple(e for e in optional if not e.blocks)
