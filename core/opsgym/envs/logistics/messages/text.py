"""Turns a message as typed into plain words and marks with one space between them."""

import re
from typing import NamedTuple

from opsgym_services.records import Order

from .figures import Day, mark_amounts, mark_dates
from .patterns import WORDING, phrase

# NUL tells our own marks from a typed "@1" or "$1", so a message may not bring any.
CHARACTERS = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc", "'")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
    | dict.fromkeys("\0_\t\r\u00a0\u2009\u202f", " ")
    | dict.fromkeys("*`\\\u200b\u00ad", "")
    | {"\u2014": " - ", "\u00d7": " x ", "\u2192": " -> ", "&": " and ", "@": " at "}
)
REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"  +", " "),
        (r": ?\n\s*", ": "),
        (r"\bre[- ](?=rout|direct)", "re"),
        (r"\b(est|approx|no|mr|mrs|ms|dr|st|[ap]\.m)\.(?= ?[#:0-9]| deliv| arriv| on )", r"\1"),
    )
]
TOKEN = re.compile(r"\0[@$][0-9]+|[a-z]{1,8}(?:-[a-z]{1,12}){0,3}-[0-9]+|\w+(?:'[a-z]+)?|[.!?;\n,:()/|]| - |->")
MARKS = dict.fromkeys("!;\n", ".") | dict.fromkeys(("(", ")", " - "), ",") | {"|": ":", "->": "becomes"}
SPELLINGS = MARKS | {"can't": "can not", "cannot": "can not", "won't": "will not", "est": "estimated"}
SPELLINGS |= {f"{verb}nt": f"{verb} not" for verb in ("has", "have", "is", "was", "did", "could", "do")}
ENDINGS = {"ll": "will", "ve": "have", "re": "are", "m": "am", "d": "would", "s": "is"}
NEW_CLAUSE = phrase(WORDING["grammar"]["new_clause"])


class Text(NamedTuple):
    words: str
    days: list[Day]
    amounts: list[int]


def read(message: str, order: Order) -> Text:
    typed = message.lower().translate(CHARACTERS)
    for pattern, replacement in REWRITES:
        typed = pattern.sub(replacement, typed)
    typed, amounts = mark_amounts(_mask_names(typed, order))
    typed, days = mark_dates(typed)
    words = " ".join([SPELLINGS.get(token) or _plain(token) for token in TOKEN.findall(typed)])
    return Text(NEW_CLAUSE.sub(r" |\g<0>", f" . {words} . "), days, amounts)


def _mask_names(typed: str, order: Order) -> str:
    """A "Delayed Start Kettle" or a "May 4 Road" says nothing about the order."""
    names = {order.product_name: "_product", order.destination: "_destination", order.carrier: "_name"}
    names.setdefault(order.destination.partition(",")[0], "_destination")
    for name, mask in names.items():
        first, *rest = typed.split(name.lower()) if name else [typed]
        pieces = [first]
        for piece in rest:
            inside_word = pieces[-1][-1:].isalnum() or piece[:2].removeprefix("s")[:1].isalnum()
            pieces += [name.lower(), piece] if inside_word else [mask, piece.removeprefix("s")]
        typed = "".join(pieces)
    return typed


def _plain(token: str) -> str:
    if token.isalnum():
        return token
    if "-" in token:
        return {"ord": "_order", "wh": "_warehouse"}.get(token.partition("-")[0], "_id")
    stem, _, ending = token.removeprefix("\0").partition("'")
    if ending == "t":
        return f"{stem[:-1]} not"
    if ending == "s" and stem.endswith(("day", "morrow")):
        return f"{stem} s"
    return f"{stem} {ENDINGS[ending]}" if ending in ENDINGS else stem
