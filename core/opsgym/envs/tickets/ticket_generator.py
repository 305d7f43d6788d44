"""Generates a case: draws its facts, then writes the ticket and the customer record from them.

Tone, format and spelling are drawn independently of the facts, so they reveal no label.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from random import Random
from typing import Literal

from opsgym.envs.tickets.fact_sampling import Question, bands, can_recur, draw_facts, draw_figure, stances
from opsgym.envs.tickets.models import NAMES, PROBLEMS, VOICE, Case, Facts, Kind, Problem, wordings_for
from opsgym.types import Split
from opsgym_services.records import Customer, Department, PastTicket, Ticket


def draw_case(rng: Random, split: Split, queue: Sequence[Case] = (), *, gaps_in: Question = "urgency") -> Case:
    return next_case(rng, split, queue, draw_facts(rng, gaps_in))


def next_case(rng: Random, split: Split, queue: Sequence[Case], facts: Facts) -> Case:
    """Writes a case whose id is new to `queue`, and so is its wording if one is left."""
    wordings = range(len(wordings_for(facts.problem.wordings, split)))
    used = [each.wording for each in queue if each.facts.problem_id == facts.problem_id]
    wording = rng.choice([each for each in wordings if each not in used] or wordings)
    while True:
        case = write_case(rng, split, facts, wording)
        if all(each.ticket.ticket_id != case.ticket.ticket_id for each in queue):
            return case


def with_other_figure(rng: Random, split: Split, case: Case) -> Case:
    """If the ticket leaves its figure out, the same ticket with a different hidden figure."""
    if not case.facts.withheld:
        return case
    problem = case.facts.problem
    band = rng.choice([(low, high) for low, high in bands(problem) if not low <= case.facts.figure < high + 1])
    facts = case.facts.replace(figure=draw_figure(rng, problem, band))
    return case.replace(facts=facts, follow_up=follow_up(rng, split, facts))


VAGUE_SUBJECT_SHARE = 0.6

_CHANNELS: tuple[Literal["email", "chat", "web_form"], ...] = ("email", "email", "email", "chat", "web_form")
_TONES = ("plain", "plain", "calm", "calm", "loud", "loud", "rambling", "terse")
_FIRST_MONDAY = datetime(2025, 1, 6, tzinfo=UTC)
_BRACKETED = re.compile(r"\[(.*?)\]")
_WORD = re.compile(r"[a-z']+")


def money(amount: float) -> str:
    return f"${amount:,.2f}".removesuffix(".00")


def _figure_slots(rng: Random, figure: float) -> dict[str, str]:
    """The figure, and larger numbers that a wording may mention beside it."""
    return {
        "amount": money(figure),
        "people": f"{figure:.0f}",
        "days": f"{figure:.0f}",
        "total": money(figure * rng.randint(3, 7) + rng.randint(20, 90)),
        "staff": f"{figure + rng.randint(12, 70):.0f}",
    }


def write_case(rng: Random, split: Split, facts: Facts, wording: int) -> Case:
    problem = facts.problem
    company = f"{rng.choice(NAMES['places'])} {rng.choice(NAMES['trades'])}"
    customer = write_customer(rng, facts, company)
    name = str(customer.name)
    created_at = _FIRST_MONDAY + timedelta(
        weeks=rng.randrange(50), days=rng.randrange(5), minutes=rng.randint(600, 1080)
    )
    slots = _figure_slots(rng, facts.figure) | {
        "name": name,
        "first": name.split()[0],
        "company": company,
        "colleague": rng.choice([each for each in NAMES["first"] if each not in name]),
        "sender": person(rng),
        "product": rng.choice(NAMES["products"][problem.products]),
        "order": f"ORD-{rng.randrange(10_000, 100_000)}",
        "invoice": f"INV-{rng.randrange(10_000, 100_000)}",
        "month": NAMES["months"][created_at.month - 2],
    }
    channel = rng.choice(_CHANNELS)
    subject, body = _Writer(rng, split).message(
        facts, wordings_for(problem.wordings, split)[wording], channel == "email"
    )
    ticket = Ticket(
        ticket_id=f"TKT-{rng.randrange(10_000, 100_000)}",
        customer_id=customer.customer_id,
        subject=subject.format_map(slots),
        body=body.format_map(slots),
        product=slots["product"],
        channel=channel,
        created_at=created_at,
    )
    return Case(ticket=ticket, customer=customer, facts=facts, wording=wording, follow_up=follow_up(rng, split, facts))


def follow_up(rng: Random, split: Split, facts: Facts) -> str | None:
    if facts.missing is None:
        return None
    wording = rng.choice(wordings_for(VOICE["follow_ups"][facts.missing], split))
    return wording.format_map(_figure_slots(rng, facts.figure))


class _Writer:
    def __init__(self, rng: Random, split: Split) -> None:
        self.rng = rng
        self.split = split
        self.misspellings = dict(VOICE["misspellings"])  # each is removed once used, so that it is not repeated

    def pick(self, wordings: Sequence[str]) -> str:
        return self.rng.choice(wordings_for(wordings, self.split)) if wordings else ""

    def message(self, facts: Facts, wording: str, is_mail: bool) -> tuple[str, str]:
        """The subject and the body, with their slots still to fill."""
        subject, story = wording.split(" | ")
        story = _BRACKETED.sub("" if facts.withheld else r"\1", story).strip()
        mood = self.rng.choice(_TONES)
        # "No rush" would contradict a threat, so a calm writer who takes a stance uses the courteous tone.
        tone = VOICE["tones"].get("courteous" if mood == "calm" and facts.stance else mood, {})
        if self.rng.random() < VAGUE_SUBJECT_SHARE:
            subject = self.pick(VOICE["subjects"])
        if "subjects" in tone:
            subject = self.pick(tone["subjects"]).format(subject)
        before, after, asides = self.pick(tone.get("before")), self.pick(tone.get("after")), self.asides(facts)
        greeting, signature = self.pick(VOICE["greetings"]), self.pick(VOICE["signatures"])
        if is_mail and self.rng.random() < 0.15:
            note = _join(" ", self.pick(VOICE["forwards"]), asides)
            quoted = "---------- Forwarded message ----------\nFrom: {sender}"
            return f"Fwd: {subject}", _join("\n\n", note, signature, quoted, story)
        text = _join(" ", before, story, asides)
        if self.rng.random() < 0.15:
            text, after = self.misspell(text), self.misspell(after)
        if is_mail and tone:
            return subject, _join("\n\n", greeting, text, _join("\n", after, signature))
        return subject, _join(" ", text, "" if after.endswith(",") else after)

    def asides(self, facts: Facts) -> str:
        """A line that takes the customer's stance or, sometimes, a line that only resembles one."""
        lines = []
        if facts.unresolved and self.rng.random() < 0.4:
            lines.append(self.pick(VOICE["written_before"]))
        if facts.stance:
            lines.append(self.pick(VOICE["stances"][facts.stance]["meant"]))
        elif (possible := stances(facts.problem)) and self.rng.random() < 0.35:
            lines.append(self.pick(VOICE["stances"][self.rng.choice(possible)]["denied"]))
        return " ".join(lines)

    def misspell(self, text: str) -> str:
        def misspelt(match: re.Match[str]) -> str:
            word = match[0].replace("n't", "nt").replace("'s", "s")
            in_slot = match.string[match.start() - 1] == "{"
            return word if in_slot or self.rng.random() < 0.4 else str(self.misspellings.pop(word, word))

        return _WORD.sub(misspelt, text.lower())


def _join(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))


def person(rng: Random) -> str:
    return f"{rng.choice(NAMES['first'])} {rng.choice(NAMES['last'])}"


def write_customer(rng: Random, facts: Facts, company: str) -> Customer:
    name = person(rng)
    history = _history(rng, facts)
    return Customer(
        customer_id=f"CUS-{rng.randrange(10_000, 100_000)}",
        name=name,
        email=f"{name.replace(' ', '.')}@{company.replace(' ', '')}.example".lower(),
        tier=facts.tier,
        account_age_days=facts.account_age_days,
        total_tickets=len(history) + 1,
        previous_tickets=history,
    )


def _history(rng: Random, facts: Facts) -> tuple[PastTicket, ...]:
    """Includes entries that must not count as repeats: the same problem resolved, and other problems unresolved."""
    problem = facts.problem
    history = [PastTicket(about=problem.title, status="unresolved")] * facts.unresolved
    if can_recur(problem) and rng.random() < 0.15:
        history.append(PastTicket(about=problem.title, status="resolved"))
    others = _unlike(problem.topic, problem.kind)
    for other in rng.sample(others, rng.choice((0, 1) if facts.unresolved > 1 else (0, 0, 1, 2, 3))):
        history.append(PastTicket(about=other.title, status=rng.choice(("resolved", "resolved", "unresolved"))))
    rng.shuffle(history)
    return tuple(history)


@cache
def _unlike(topic: Department, kind: Kind) -> tuple[Problem, ...]:
    """The problems that differ in both topic and kind, so that a reader cannot mistake one for the same problem."""
    return tuple(each for each in PROBLEMS.values() if each.topic != topic and each.kind != kind and can_recur(each))
