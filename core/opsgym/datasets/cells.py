"""Turns a cell of any format into text, so that the same data gives the same text in every format."""

import json
import math
import re
import unicodedata
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from opsgym.validation import storable

_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060]")
_NUMBER = re.compile(r"[-+]?[0-9]{1,15}([.,][0-9]{1,2})?")


def text_of(cell: Any) -> str:
    """An empty cell gives an empty text, and a list or an object gives its JSON."""
    match cell:
        case str():
            text = cell.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ").strip()
            return unicodedata.normalize("NFC", storable(text))
        case None:
            return ""
        case bool():
            return str(cell).lower()
        case float() | Decimal():
            return "" if math.isnan(cell) else str(float(cell)).removesuffix(".0")
        case datetime():
            return cell.isoformat(" ").removesuffix(" 00:00:00")
        case date() | time():
            return cell.isoformat()
        case bytes():
            return text_of(cell.decode(errors="replace"))
        case dict() | list() | tuple():
            return storable(json.dumps(cell, ensure_ascii=False, sort_keys=True, default=text_of))
    return str(cell)


def one_line(text: str) -> str:
    """Without invisible characters, and with one space between words."""
    return " ".join(_INVISIBLE.sub("", text).split())


def folded(text: str) -> str:
    """Equal for texts that differ only by case or spaces."""
    return one_line(text).casefold()


def word_key(label: str) -> str:
    """Like `folded`, and also equal with full-width letters or a final full stop."""
    return folded(unicodedata.normalize("NFKC", label)).removesuffix(".")


def label_key(label: str) -> str:
    """Like `word_key`, and also equal for two spellings of a number, such as 1, 1.0 and 01."""
    return str(Decimal(key.replace(",", ".")).normalize()) if _NUMBER.fullmatch(key := word_key(label)) else key
