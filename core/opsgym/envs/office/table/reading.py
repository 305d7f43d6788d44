"""The written formats as code, for the reference policy. It sees only what the agent sees."""

import re

from opsgym.envs.office.countries import COUNTRIES, MONTHS, Country
from opsgym.types import Json


def right_value(row: Json, column: str) -> str:
    country = COUNTRIES[row["country"]]
    return _email(row[column]) if column == "email" else {"phone": _phone, "date": _date}[column](row[column], country)


def _email(text: str) -> str:
    text = text.lower().rpartition("<")[2].removeprefix("mailto:").removesuffix("(work)")
    for word, sign in (("at", "@"), ("dot", ".")):
        text = re.sub(rf"[ (\[]{word}[ )\]]", sign, text)
    return re.sub(r"([@.])\1+", r"\1", text.replace(" ", "").replace(",", ".")).strip(">;.")


def _phone(text: str, country: Country) -> str:
    number = re.sub(r"[^+\d]", "", re.split(r"ext|x", text)[0].replace("(0)", ""))
    if number.startswith(("+", "00")):
        return "+" + number.lstrip("+0")
    return f"+{country.code}{number.removeprefix(country.trunk)}"


def _date(text: str, country: Country) -> str:
    figures = re.findall(r"\d+", text)
    names = {name.lower(): number for names in (MONTHS, country.months) for number, name in enumerate(names, 1)}
    names |= {name[:3].lower(): number for number, name in enumerate(MONTHS, 1)}
    if named := [names[word] for word in re.findall(r"[^\W\d]+", text.lower()) if word in names]:
        parts = {"d": figures[0], "m": str(named[0]), "y": figures[1]}
    elif len(figures) == 1:
        parts = {"y": text[:4], "m": text[4:6], "d": text[6:]}
    else:
        parts = dict(zip("ymd" if len(figures[0]) == 4 else country.order, figures, strict=False))
    return f"20{parts['y'][-2:]}-{parts['m']:0>2}-{parts['d']:0>2}"
