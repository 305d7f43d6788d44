"""A public surface as facts about subjects, and the changes to them that break a promise.

Most facts must stay. Those that start with `needs`, `limit` or `can be` are the other way round: each asks something
of a user's program, so one may go, and none may be added.
"""

import json
import operator
from collections import defaultdict

_DEMANDS = ("needs ", "limit ", "can be ")
_IS_NO_TIGHTER = {"min": operator.le, "max": operator.ge}


def shown(value):
    """A value as part of a fact."""
    return json.dumps(value, sort_keys=True, default=str)


def gathered(pairs):
    """A surface, from pairs of a subject and some of its facts."""
    surface = defaultdict(set)
    for subject, facts in pairs:
        surface[subject].update(each.replace("; ", ";") for each in facts)  # the file parts them by that
    return dict(surface)


def write(surface):
    lines = (f"{subject}: {'; '.join(sorted(facts))}".removesuffix(": ") for subject, facts in sorted(surface.items()))
    return "\n".join(lines) + "\n"


def read(text):
    lines = (line.partition(": ") for line in text.splitlines())
    return {subject: set(filter(None, facts.split("; "))) for subject, _, facts in lines}


def broken(pinned, now):
    """A line for each promise of `pinned` that `now` does not keep."""
    found = [f"{subject} is gone" for subject in pinned.keys() - now.keys()]
    for subject in pinned.keys() & now.keys():
        was, facts = pinned[subject], now[subject]
        found += [f"{subject} has lost: {each}" for each in was - facts if not _may_go(each, facts)]
        found += [f"{subject} now has: {each}" for each in facts - was if not _may_come(each, was)]
    return sorted(found)


def _may_go(fact, now):
    if fact.startswith("takes "):
        wider = "takes string" if fact.endswith('"') else "takes number" if fact == "takes integer" else None
        return not now.isdisjoint({wider, "takes anything"})
    return fact.startswith(_DEMANDS)


def _may_come(fact, was):
    if fact.startswith("limit "):
        _, keyword, value = fact.split(" ", 2)
        earlier = [each.rpartition(" ")[2] for each in was if each.startswith(f"limit {keyword} ")]
        is_no_tighter = _IS_NO_TIGHTER.get(keyword.lower().removeprefix("exclusive")[:3])
        return bool(is_no_tighter) and any(is_no_tighter(float(value), float(each)) for each in earlier)
    if fact.startswith("can be "):
        return "can be anything" in was
    return not fact.startswith(_DEMANDS)
