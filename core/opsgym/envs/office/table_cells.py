"""For `data_cleaning`: draws a cell's right value, and a dirty form from which only that value can be read."""

from datetime import date, timedelta
from random import Random
from typing import NamedTuple

from opsgym.envs.office.countries import COUNTRIES, MONTHS, WEEKDAYS, Country

_DOMAINS = ("example.com", "example.org", "example.net", "mail.example.com", "post.example", "my-inbox.example")


class Cell(NamedTuple):
    right: str
    dirty: str


def email(rng: Random, first: str, last: str) -> Cell:
    """Tags, digits and initials are added so that the address cannot be guessed from the name."""
    family = last.replace("'", "")
    stem = rng.choice((f"{first}.{family}", f"{first}_{family}", f"{first[0]}{family}", f"{first}.{family[0]}", family))
    local = stem + rng.choice(("", "", str(rng.randrange(2, 100)), rng.choice(("+shop", "+work", "+news"))))
    domain = rng.choice(_DOMAINS)
    right = f"{local}@{domain}".lower()
    host, _, ending = domain.rpartition(".")
    mistyped = (
        f"{local}@{domain}",
        right.upper(),
        right.replace("@", rng.choice((" @", "@ ", " @ ", "@@"))),
        right.replace("@", rng.choice(("(at)", " [at] ", " at "))),
        right.replace("@", " at ").replace(".", " dot "),
        right.replace("@", "[at]").replace(".", "[dot]"),
        f"{local.lower()}@{host}{rng.choice((',', '..', '. '))}{ending}",
    )
    wrappers = ("mailto:{}", "<{}>", f"{first} {last} <{{}}>", f'"{last}, {first}" <{{}}>', "{};", "{}.", "{} (work)")
    if rng.random() < 0.6:
        return Cell(right, rng.choice(mistyped))
    return Cell(right, rng.choice(wrappers).format(rng.choice((right, mistyped[0]))))


def phone(rng: Random, home: Country) -> Cell:
    """One customer in six has a foreign number, which is always written with its country code."""
    country = rng.choice(list(COUNTRIES.values())) if rng.random() < 1 / 6 else home
    groups = country.number(rng)
    code, digits, spaced = country.code, "".join(groups), " ".join(groups)
    forms = [f"+{code} {spaced}", f"+{code}-{'-'.join(groups)}", f"00{code} {spaced}", f"00{code}{digits}"]
    if country.trunk == "0":
        forms.append(f"+{code} (0){spaced}")
    if country is home and rng.random() < 0.7:
        national = rng.choice(country.styles).format(*groups)
        forms = [national] * 4 + [digits]  # a spreadsheet drops the leading zero
    notes = ("Tel: {}", "{} (office)", f"{{}} ext. {rng.randrange(2, 400)}", f"{{}} x{rng.randrange(10, 99)}")
    return Cell(f"+{code}{digits}", (rng.choice(notes) if rng.random() < 0.25 else "{}").format(rng.choice(forms)))


def day(rng: Random, home: Country) -> Cell:
    """Most days are 12 or under, so that the country is needed to tell the day from the month."""
    when = date(2013, 1, 1) + timedelta(days=rng.randrange(13 * 365))
    if rng.random() < 0.7:
        when = when.replace(day=rng.randint(1, 12))
    if rng.random() < 0.65:
        return Cell(when.isoformat(), _in_figures(rng, when, home))
    month, clock = MONTHS[when.month - 1], f"{rng.randrange(24):02}:{rng.randrange(60):02}"
    forms = (
        f"{when.day}{'.' * (home.separators == ['.'])} {home.months[when.month - 1]} {when.year}",
        f"{month} {when.day}, {when.year}",
        f"{WEEKDAYS[when.weekday()][:3]}, {when.day} {month[:3]} {when.year}",
        f"{when.day:02}-{month[:3].upper()}-{when.year}",
        f"{when}{rng.choice(' T')}{clock}:00",
        f"{when.year}/{when.month}/{when.day}",
        when.isoformat().replace("-", ""),
    )
    return Cell(when.isoformat(), rng.choice(forms))


def _in_figures(rng: Random, when: date, home: Country) -> str:
    year_first = home.order == "ymd"
    width = 2 if year_first or rng.random() < 0.6 else 1
    year = when.year % 100 if year_first or rng.random() < 0.35 else when.year
    parts = {"d": f"{when.day:0{width}}", "m": f"{when.month:0{width}}", "y": str(year)}
    return rng.choice(home.separators).join(parts[each] for each in home.order)
