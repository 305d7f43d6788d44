"""Turns text as typed into plain words with one space between them, and finds wordings in it."""

import re
from functools import cache
from string import digits

from opsgym.envs.tickets.bank import REPLIES

_UNITS = "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
_NUMBERS = {word: str(value) for value, word in enumerate([*_UNITS.split(), "eighteen", "nineteen"], 2)}
_TENS = {"twenty": "2", "thirty": "3", "forty": "4", "fifty": "5", "sixty": "6", "seventy": "7"}
_ENDINGS = {"ll": " will", "ve": " have", "re": " are", "m": " am", "d": " would"}
_IDS = {"ord": "order", "inv": "invoice", "tkt": "ticket"}
_SPELLINGS = (
    _NUMBERS
    | dict.fromkeys("!?;\n", ".")
    | dict.fromkeys((":", "(", ")", " - ", "\u2014", "\u2013", "but"), ",")
    | {"can't": "can not", "cannot": "can not", "won't": "will not", "%": "percent", "&": "and"}
    | {f"{word}'s": f"{word} is" for word in ("it", "that", "here", "there", "what")}
)
_COMPOUND = re.compile(rf"\b({'|'.join(_TENS)})(?:[- ](one|{'|'.join(list(_NUMBERS)[:8])}))?\b")
# An id such as ORD-12345 or a model such as R40 is one word, and so never a number.
_TOKEN = re.compile(
    r"(?:ord|inv|tkt)-[0-9]+|[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?|[^\W0-9_][^\W_]*(?:'[a-z]+)?"
    r"| - |[.!?;\n,:()$%&\u2013\u2014]"
)
_LIST_NUMBER = re.compile(r"^[ \t*#]*[0-9][.)]\**[ \t]", re.MULTILINE)
_NEGATED = re.compile(rf"\b{REPLIES['negation']}(?: (?!and |so )[^ .,]+){{0,3}} $")


def plain(text: str) -> str:
    typed = _LIST_NUMBER.sub("", text).lower().replace("\u2019", "'").replace("\u2011", "-")
    for wording, meaning in REPLIES["rewrites"].items():
        typed = re.sub(rf"\b(?:{wording})\b", meaning, typed)
    typed = _COMPOUND.sub(lambda match: _TENS[match[1]] + _NUMBERS.get(match[2], "1" if match[2] else "0"), typed)
    return " ".join(_SPELLINGS.get(token) or _word(token) for token in _TOKEN.findall(typed)) + " ."


def _word(token: str) -> str:
    if token[0] in digits:
        return token.replace(",", "")
    if "-" in token:
        return _IDS[token[:3]]
    stem, _, ending = token.partition("'")
    return f"{stem[:-1]} not" if ending == "t" else stem + _ENDINGS.get(ending, "")


def words(text: str) -> list[str]:
    """The words of a plain text, without its marks."""
    return [each for each in text.split() if each not in ".,$"]


@cache
def pattern(wording: str) -> re.Pattern[str]:
    return re.compile(f"(?<![^ ])(?:{wording})")


def without(wording: str, text: str) -> str:
    return pattern(wording).sub(",", text)


def says(wording: str, text: str) -> bool:
    """Whether it has a match that does not follow a "not" or the like."""
    starts = (match.start() for match in pattern(wording).finditer(text))
    return any(not _NEGATED.search(text, max(0, start - 60), start) for start in starts)
