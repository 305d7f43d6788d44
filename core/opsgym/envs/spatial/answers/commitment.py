"""Decides which of the answers that a reply names is the one that it commits to."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from opsgym.envs.spatial.bank import WORDING

_GRAMMAR = WORDING["grammar"]
_ANNOUNCEMENT, _CONCLUSION, _SUPERLATIVE, _REASON, _RULED_OUT, _DOUBT = (
    re.compile(rf"\b(?:{_GRAMMAR[name]})\b")
    for name in ("announcement", "conclusion", "superlative", "reason", "ruled_out", "doubt")
)
_BARE = re.compile(_GRAMMAR["bare"])
_CLAUSE_BREAK = re.compile(rf" (?:,|and)(?= )| (?=(?:{_GRAMMAR['clause_opener']}) )")
_LIST = re.compile(rf"@\d+(?:(?: {_GRAMMAR['joiner']}){{0,4}} @\d+)+")
_MARK = re.compile(r"@\d+")
_NUMBER = re.compile(r"@?\d+")


class _Strength(IntEnum):
    REASON = 0  # because row 9 is SHIPPING
    PLAIN = 1  # it stands in SHIPPING
    BARE = 2  # SHIPPING
    CONCLUDED = 3  # so it is in SHIPPING
    ANNOUNCED = 4  # the answer is SHIPPING
    FINAL = 5  # final answer: SHIPPING


class _Clause(NamedTuple):
    text: str
    marks: frozenset[str]
    strength: _Strength
    sentence: int
    doubted: bool


def committed(words: str, answers: list[str]) -> str | None:
    """`words` has @0 for `answers[0]`, and so on. The most outspoken clause decides, and among equals the last."""
    # A list of answers stays in one clause, however it is punctuated.
    words = _LIST.sub(lambda found: " ".join(_MARK.findall(found[0])), _RULED_OUT.sub("not that", words))
    clauses = list(_clauses(words))
    if not clauses:
        return None
    chosen = max(reversed(clauses), key=lambda each: each.strength)
    if len(chosen.marks) > 1 or any(_rivals(chosen, other) for other in clauses):
        return None
    [mark] = chosen.marks
    return answers[int(mark[1:])]


def _clauses(words: str) -> Iterator[_Clause]:
    """Those that name an answer."""
    for number, sentence in enumerate(re.split("[.?]", words)):
        doubted = bool(_DOUBT.search(sentence))
        for text in map(str.strip, _CLAUSE_BREAK.split(sentence)):
            if marks := _MARK.findall(text):
                yield _Clause(text, frozenset(marks), _strength(text), number, doubted)


def _strength(clause: str) -> _Strength:
    if _ANNOUNCEMENT.search(clause):
        return _Strength.FINAL if "final" in clause else _Strength.ANNOUNCED
    if _CONCLUSION.search(clause) or _SUPERLATIVE.search(clause):
        return _Strength.CONCLUDED
    if _BARE.fullmatch(clause):
        return _Strength.BARE
    return _Strength.REASON if _REASON.match(clause) else _Strength.PLAIN


def _rivals(chosen: _Clause, other: _Clause) -> bool:
    """Whether another clause keeps a different answer open."""
    if other.marks == chosen.marks:
        return False
    if _NUMBER.sub("", other.text) == _NUMBER.sub("", chosen.text):
        return True
    if other.strength == chosen.strength > _Strength.PLAIN and other.strength != _Strength.CONCLUDED:
        return True
    # Reasoning may weigh the choices before it concludes, but not afterwards.
    if chosen.strength >= _Strength.CONCLUDED and other.sentence < chosen.sentence:
        return False
    return chosen.doubted or other.doubted or other.strength == _Strength.BARE
