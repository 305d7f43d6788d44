"""Judges a reply: the guards that void it, and then the share of the chosen points that it makes."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from opsgym.envs.tickets.bank import REPLIES
from opsgym.envs.tickets.models import Case
from opsgym.envs.tickets.naming import told
from opsgym.envs.tickets.points import Point
from opsgym.envs.tickets.policy import LONGEST_COPY, MOST_COPIED, MOST_WORDS, label, written_policy
from opsgym.envs.tickets.text import pattern, plain, says, without, words

_GLUE = frozenset(REPLIES["glue"].split())
_LEAST_GLUE = 0.2
_SHORTEST_SENTENCE = 4
_MOST_CHARACTERS = 15 * MOST_WORDS
_MOST_PLAIN_WORDS = MOST_WORDS * 5 // 4  # "we'll" becomes two, and so do words joined by a mark
_RUN = 6  # shorter runs of the same words happen by themselves

Runs = frozenset[tuple[str, ...]]


class Verdict(NamedTuple):
    credit: float
    missed: tuple[str, ...] = ()
    void: str | None = None
    """Why it earns nothing, as in "copies the ticket"."""

    def __str__(self) -> str:
        if self.void:
            return f"earns nothing: it {self.void}"
        return f"misses: {', '.join(self.missed)}" if self.missed else "makes every point"


def check_reply(reply: str, case: Case, points: Sequence[Point], *, prose: bool = True) -> Verdict:
    """With `prose=False` a few bare words will do, as in a form's field."""
    text = plain(reply[:_MOST_CHARACTERS])
    if len(reply) > _MOST_CHARACTERS or len(reply.split()) > MOST_WORDS or len(words(text)) > _MOST_PLAIN_WORDS:
        return Verdict(0, void=f"runs over {MOST_WORDS} words")
    if void := _fault_of_form(text, case, prose) or _forbidden(text, case):
        return Verdict(0, void=void)
    missed = [each for each in points if not each.met(text)]
    if essential := [each.name for each in missed if each.role == "essential"]:
        return Verdict(0, void=f"does not single out this ticket's {essential[0]}")
    counted = [each for each in points if each.role == "credit" or each in missed]
    return Verdict(1 - len(missed) / len(counted) if counted else 1, tuple(each.name for each in missed))


def example_reply(points: Sequence[Point]) -> str:
    """A text that makes these points, for a reference policy."""
    return " ".join(each.example for each in points if each.example)


def _is_sentence(run: list[str]) -> bool:
    return len(run) >= _SHORTEST_SENTENCE and sum(word in _GLUE for word in run) > _LEAST_GLUE * len(run)


def _fault_of_form(text: str, case: Case, prose: bool) -> str | None:
    reply = words(text)
    # One sentence is enough, since the rest may be headings and bullets.
    has_sentence = any(_is_sentence(words(each)) for each in (text, *text.split(" . ")))
    if prose and (not has_sentence or len({*reply}) < len(reply) / 3):
        return "is not written in sentences"
    if _copies(reply, _runs(told(case))) or _echoes(text, case):
        return "copies the ticket"
    return "copies the policy" if _copies(reply, _policy_runs()) else None


def _echoes(text: str, case: Case) -> bool:
    """A sentence strings the ticket's words together, in any order, with only small words between them."""
    theirs = {*words(told(case))}
    stretches = groupby((word for word in text.split() if word not in _GLUE and word not in ",$"), theirs.__contains__)
    return any(copied and len([*stretch]) > LONGEST_COPY for copied, stretch in stretches)


def _runs(text: str) -> Runs:
    every = words(text)
    return frozenset(tuple(every[start : start + _RUN]) for start in range(len(every) - _RUN + 1))


@cache
def _policy_runs() -> Runs:
    return _runs(plain(written_policy()))


def _copies(reply: list[str], source: Runs) -> bool:
    starts = {start for start in range(len(reply)) if tuple(reply[start : start + _RUN]) in source}
    copied = {start + offset for start in starts for offset in range(_RUN)}
    too_long = any(starts.issuperset(range(start, start + LONGEST_COPY - _RUN + 2)) for start in starts)
    return too_long or len(copied) > MOST_COPIED


def _forbidden(text: str, case: Case) -> str | None:
    wordings = REPLIES["forbidden"]
    if label(case.facts).remedy != "refund" or case.facts.withheld:
        for sentence in text.split(" . "):
            if says(wordings["refund"], sentence) and not pattern(REPLIES["condition"]).search(sentence):
                return "promises a refund that the policy does not allow"
    text = without(REPLIES["asides"]["promise"], text)
    faults = {"compensation": "offers compensation", "guarantee": "gives a guarantee", "secret": "asks for a secret"}
    return next((fault for name, fault in faults.items() if says(wordings[name], text)), None)
