"""Turns a reply into lower-case words and marks with one space between them, and marks the answers in it."""

import re
from collections.abc import Callable, Iterable, Mapping

from opsgym.envs.spatial.bank import NAMES
from opsgym.envs.spatial.models import Floor

LONGEST = 2000
ITEM = {"id": "(?:itm )?[0-9]{3}", "name": "|".join(NAMES)}

_TOKEN = re.compile(r"[a-z]+|[0-9]+|[.?,:/]")
_SENTENCE = re.compile(r"[^.?]+[.?]")
_CHARACTERS = str.maketrans(
    dict.fromkeys("!;\n", ".") | dict.fromkeys("|&", "/") | {"=": ":", "\u2014": ",", "\u2019": "'", "\u2192": " so "}
)
_REWRITES = {"n't": " not", "cannot": "can not", "it's": "it is", "that's": "that is", "->": " so ", " - ": ", "}
_REPEATED_MARK = re.compile(r"(@\d+)(?: \1(?= ))+")


def own_words(reply: str, shown: Iterable[str]) -> str:
    """The reply without the sentences that it copies from `shown`, and without its questions."""
    copied = {each[:-1] for text in shown for each in _sentences(text)}
    own = (each for each in _sentences(reply[-LONGEST:]) if each[:-1] not in copied and not _asks(each))
    return f" . {' '.join(own)} "


def _sentences(text: str) -> list[str]:
    text = text.lower().translate(_CHARACTERS)
    for old, new in _REWRITES.items():
        text = text.replace(old, new)
    found = _SENTENCE.findall(" ".join(_TOKEN.findall(text)) + " .")
    return [each.strip() for each in found if each.strip(" .?")]


def _asks(sentence: str) -> bool:
    """A few words and a question mark are a timid answer, and no question."""
    return (sentence.endswith("?") or sentence.startswith(("is ", "are "))) and sentence.count(" ") > 3


def any_of(sources: Mapping[str, str]) -> re.Pattern[str]:
    """Matches whole words, and names which source in `lastgroup`."""
    choices = "|".join(f"(?P<{name}>{source})" for name, source in sources.items())
    return re.compile(f"(?<= )(?:{choices})(?= )")


def marked(
    words: str, pattern: re.Pattern[str], meaning: Callable[[re.Match[str]], str | None]
) -> tuple[str, list[str]]:
    """The words with @0, @1 and so on for each distinct answer, and those answers."""
    found: dict[str, int] = {}

    def mark(match: re.Match[str]) -> str:
        answer = meaning(match)
        return f"@{found.setdefault(answer, len(found))}" if answer else "that"

    # "The forklift (ITM-482)" names one item once.
    return _REPEATED_MARK.sub(r"\1", pattern.sub(mark, words)), list(found)


def item_named(floor: Floor, match: re.Match[str]) -> str:
    if match.lastgroup == "name":
        return next((each.item_id for each in floor if each.name == match[0]), f"the {match[0]}")
    return f"ITM-{match[0][-3:]}" if match.lastgroup == "id" else "none"
