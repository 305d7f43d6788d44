"""Whether a text says what a ticket is about: by a known name for its problem, or by the problem's particulars."""

import re
from collections import Counter
from functools import cache

from opsgym.envs.tickets.bank import PROBLEMS, REPLIES, Problem
from opsgym.envs.tickets.models import Case
from opsgym.envs.tickets.text import pattern, plain, words

_STRAY_PROBLEMS = 3  # honest replies brush against a few: "card", "print", "missing"
_STRAY_PARTICULARS = 10  # and against a word of a few more
_SHARED_BY = 5  # a word that more problems than this use tells none of them apart
_ENDING = re.compile("(?<=...)(?:ing|ed|es|e|s)$")
_SLOT = re.compile(r"\{\w+\}")


def told(case: Case) -> str:
    """All that the customer has written so far."""
    return plain(f"{case.ticket.subject}\n{case.ticket.body}\n{case.ticket.follow_up or ''}")


def names_problem(text: str, case: Case) -> bool:
    own = case.facts.problem
    known = told(case)
    stems, ticket = _stems(text), _stems(known)
    if not _name(own, text) and not _has_particulars(stems, ticket, case):
        return False
    foreign = stems - ticket
    if sum(any(users.get(stem) == 1 for stem in foreign) for users in _particulars().values()) > _STRAY_PARTICULARS:
        return False
    strays = {name for each in PROBLEMS.values() if (name := _name(each, text)) and not _name(each, known)}
    return len(strays - {_name(own, text)}) <= _STRAY_PROBLEMS


def _has_particulars(stems: set[str], ticket: set[str], case: Case) -> bool:
    """Two words of this problem, the product being one, or a word of this ticket that no other problem uses."""
    product = _stems(plain(case.ticket.product)) - _everyday()
    users = _particulars()[case.facts.problem_id]
    found = (stems - product) & users.keys()
    return len(found) + bool(stems & product) >= 2 or any(users[stem] == 1 for stem in found & ticket)


def _name(problem: Problem, text: str) -> str | None:
    matches = [pattern(cue).search(text) for cue in problem.cues]
    return matches[-1][0] if matches[-1] and all(matches) else None


def _stems(text: str) -> set[str]:
    return {_ENDING.sub("", word) for word in words(text) if not word.isdigit()}


@cache
def _everyday() -> set[str]:
    return _stems(f"{REPLIES['glue']} {REPLIES['everyday']}")


@cache
def _particulars() -> dict[str, dict[str, int]]:
    """For each problem, the words of its wordings that few problems use, and how many do."""
    used = {name: _stems(plain(_SLOT.sub("", " ".join(each.wordings)))) for name, each in PROBLEMS.items()}
    users = Counter(stem for stems in used.values() for stem in stems)
    rare = {stem for stem, count in users.items() if count <= _SHARED_BY} - _everyday()
    return {name: {stem: users[stem] for stem in stems & rare} for name, stems in used.items()}
