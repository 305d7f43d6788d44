"""For `email_triage`: draws a mail's facts, which give its label, and writes the mail and its sender from them.

data/mail_frames.toml describes the format of the phrase banks. Every domain is one reserved for examples.
"""

import re
from collections.abc import Container, Mapping
from datetime import date, datetime, timedelta
from itertools import product
from random import Random
from typing import Literal, NamedTuple

from opsgym import Record
from opsgym.envs.office.countries import COUNTRIES, MONTHS, WEEKDAYS
from opsgym.envs.office.models import Directory
from opsgym.envs.shared.data_files import load
from opsgym.types import Split
from opsgym_services.ticketing import CATEGORIES, PRIORITIES, Category, Email, Filing

Writer = Literal["customer", "aggrieved", "outsider", "official", "supplier", "colleague", "stranger", "machine"]

_CHOICE = re.compile(r"\[(.*?)\]")


class Wordings(Record):
    seen: tuple[str, ...]
    unseen: tuple[str, ...]

    def pick(self, rng: Random, split: Split, facts: Mapping[str, object]) -> str:
        wording = rng.choice(self.unseen if split == "test" else self.seen)
        return _CHOICE.sub(lambda choice: rng.choice(choice[1].split("|")), wording).format_map(facts)


class MailKind(Wordings):
    name: str
    category: Category
    need: Literal[0, 1, 2, 3] = 0
    voice: Writer = "customer"
    deadline: str | None = None
    weight: int = 1


class Voice(Record):
    openings: Wordings
    closings: Wordings
    asides: Wordings | None = None
    pushy: Wordings | None = None
    mild: Wordings | None = None


class Frames(Record):
    companies: list[str]
    customers: list[str]
    strangers: list[str]
    law_firms: list[str]
    suppliers: dict[str, str]
    voices: dict[str, Voice]
    deadlines: dict[str, Wordings]


FRAMES = Frames(**load("office", "mail_frames.toml"))
KINDS = [
    MailKind(name=name, category=category, **fields)
    for category in CATEGORIES
    for name, fields in load("office", f"mail_{category}.toml").items()
]


Deadline = Literal["near", "far"] | None

# Spam already makes 0 the most common priority, so real mail gets 0 half as often as each other priority.
_WEIGHTS = [1 if priority == 0 else 2 for priority in PRIORITIES]
LABELS: dict[tuple[Category, int], float] = {
    (category, priority): (1 if category == "spam" else _WEIGHTS[priority] / sum(_WEIGHTS)) / len(CATEGORIES)
    for category in CATEGORIES
    for priority in ([0] if category == "spam" else PRIORITIES)
}
"""The probability of each label. Mails are drawn independently, so one answer reveals nothing about the next."""


class MailFacts(NamedTuple):
    kind: MailKind
    key_account: bool
    deadline: Deadline
    forged: bool

    @property
    def label(self) -> tuple[Category, int]:
        if self.forged or self.kind.category == "spam":
            return "spam", 0
        return self.kind.category, self.kind.need and self.kind.need + self.key_account + (self.deadline == "near")

    @property
    def weight(self) -> float:
        """Chosen so that a supplier's mail is forged about half of the time."""
        return self.kind.weight * (0.25 if self.forged and self.kind.category != "spam" else 1)

    @property
    def filing(self) -> Filing:
        return Filing(category=self.label[0], priority=self.label[1])


def _possible_facts(kind: MailKind) -> list[MailFacts]:
    """Every realistic combination of facts for this kind of mail."""
    deadlines: list[Deadline] = [None]
    if kind.need or kind.deadline:
        # The most urgent kinds, such as being locked out, would not come with a distant deadline.
        deadlines += ["near"] if kind.need == 3 and not kind.deadline else ["near", "far"]
    if kind.category == "spam":
        forged = [kind.voice != "stranger"]
    else:
        forged = [False, True] if kind.voice == "supplier" else [False]
    accounts = [False, True] if kind.voice in ("customer", "aggrieved") else [False]
    return [MailFacts(kind, *facts) for facts in product(accounts, deadlines, forged)]


_ALL_FACTS = [facts for kind in KINDS for facts in _possible_facts(kind)]
_BY_LABEL = {label: [facts for facts in _ALL_FACTS if facts.label == label] for label in LABELS}


def draw_mail_facts(rng: Random, used: Container[str]) -> MailFacts:
    """Draws facts whose kind is not named in `used`, unless the drawn label has no other kind."""
    [label] = rng.choices(list(LABELS), list(LABELS.values()))
    candidates = [facts for facts in _BY_LABEL[label] if facts.kind.name not in used] or _BY_LABEL[label]
    return rng.choices(candidates, [facts.weight for facts in candidates])[0]


NEAR_DAYS = 2
_COUNTRIES = list(COUNTRIES.values())


def write_email(
    rng: Random, split: Split, facts: MailFacts, known: Directory, email_id: str, received: datetime
) -> Email:
    kind, voice, today = facts.kind, FRAMES.voices[facts.kind.voice], received.date()
    country = rng.choice(_COUNTRIES)
    first, last = country.person(rng)
    sender = _draw_sender(rng, facts, known, first, last)
    slots = _details(rng, today) | {
        "us": known.us,
        "org": sender.org,
        "link": sender.link,
        "service": FRAMES.suppliers.get(sender.org),
        "first": first,
        "last": last,
        "name": rng.choice([name for name in country.first_names if name != first]),
        "phone": f"+{country.code} {' '.join(country.number(rng))}",
    }
    subject, text = kind.pick(rng, split, slots).split(" :: ")

    if facts.deadline:
        wordings = FRAMES.deadlines[kind.deadline or ("answer" if kind.need == 1 else "fix")]
        # After a link the sentence starts a new paragraph, so that it does not look like part of the link.
        gap = "\n\n" if sender.link in text else rng.choice((" ", " ", "\n\n"))
        text += gap + wordings.pick(rng, split, {"when": _when(rng, today, facts.deadline)})
    aside = tone = None
    if kind.need or kind.category == "spam":
        aside, tone = rng.choice((voice.asides, None, None)), rng.choice((voice.pushy, voice.mild, None, None, None))
    if tone and tone is voice.pushy and not subject.startswith("Re:"):
        subject = rng.choice(("{}", "URGENT: {}", "[Important] {}")).format(subject)

    before, after = (
        [each.pick(rng, split, slots) for each in pair if each]
        for pair in ((voice.openings, aside), (tone, voice.closings))
    )
    body = "\n\n".join((*before, text, *after)).lstrip()
    if kind.voice == "customer" and rng.random() < 0.12:  # imitates hurried typing
        subject, body = subject.lower(), body.replace("n't", "nt").replace("I'm", "Im").replace("\n\n", "\n")
    stamp = f"{WEEKDAYS[today.weekday()]} {today.day} {MONTHS[today.month - 1]} {today.year}, {received:%H:%M}"
    return Email(email_id=email_id, sender=sender.header, received=stamp, subject=subject, body=body)


def _details(rng: Random, today: date) -> dict[str, object]:
    """Details that make a mail specific. No label depends on them."""
    past = rng.choice(_working_days(today, range(-16, -2)))
    return {
        "amount": f"${rng.randrange(40, 2400):,}.{rng.choice((0, 0, 50, rng.randrange(100))):02}",
        "invoice": f"INV-{rng.randrange(10_000, 100_000)}",
        "last4": rng.randrange(1000, 10_000),
        "n": rng.randint(4, 14),
        "big": rng.randint(25, 90),
        "past": _written(rng, past),
        "month": MONTHS[today.month - 2],
        "browser": rng.choice(("Chrome", "Firefox", "Safari", "Edge")),
    }


def _when(rng: Random, today: date, deadline: Deadline) -> str:
    # Half of the far deadlines are only just too far, so that the days have to be counted.
    far = range(NEAR_DAYS + 1, rng.choice((6, 22)))
    due = rng.choice(_working_days(today, range(NEAR_DAYS + 1) if deadline == "near" else far))
    days, weekday = (due - today).days, WEEKDAYS[due.weekday()]
    if days == 0:
        return rng.choice(("today", "by the end of today", "by 5 pm today"))
    forms = [f"by {_written(rng, due)}", f"no later than {_written(rng, due)}"]
    if days == 1:
        forms += ["by tomorrow", "by noon tomorrow", "within 24 hours"]
    else:
        forms.append(f"within {days * 24} hours" if days <= 3 else f"within {days} days")
    if days < 7:
        forms += [f"by {weekday}", f"by {weekday} afternoon"]
    return rng.choice(forms)


def _working_days(today: date, offsets: range) -> list[date]:
    return [day for offset in offsets if (day := today + timedelta(days=offset)).weekday() < 5]


def _written(rng: Random, day: date) -> str:
    month = MONTHS[day.month - 1]
    return rng.choice((f"{day.day} {month}", f"{month} {day.day}", f"{month[:3]} {day.day}"))


_PERSONAL = ("example.com", "example.net", "example.org")
_SWAPS = (("m", "rn"), ("l", "1"), ("o", "0"), ("i", "l"), ("e", "ee"))


class Sender(NamedTuple):
    org: str
    header: str
    link: str


def _domain(company: str) -> str:
    return f"{company.lower().replace(' ', '')}.example"


def draw_directory(rng: Random) -> Directory:
    us = rng.choice(FRAMES.companies)
    return Directory(
        us=us,
        domain=_domain(us),
        key_accounts={name: _domain(name) for name in rng.sample(FRAMES.customers, 3)},
        suppliers={name: _domain(name) for name in rng.sample(list(FRAMES.suppliers), 3)},
    )


def _draw_sender(rng: Random, facts: MailFacts, known: Directory, first: str, last: str) -> Sender:
    voice, org = facts.kind.voice, rng.choice(_organisations(facts, known))
    name, family = f"{first} {last}", last.replace("'", "")
    mailbox = rng.choice((first, f"{first}.{family}", f"{first[0]}{family}")).lower()
    host = link_host = _domain(org)
    if facts.forged:
        link_host = _look_alike(rng, host)
        # A forger can fake the sender's address exactly, and then only the link shows that the mail is forged.
        host = host if voice == "supplier" and rng.random() < 0.35 else link_host
    if voice == "supplier":
        about_money = facts.kind.category != "technical"
        mailbox = rng.choice(("billing", "accounts", "no-reply") if about_money else ("support", "alerts", "no-reply"))
        name = org + rng.choice(("", " Billing" if about_money else " Support"))
        host = rng.choice(("", "", "mail.", "notify.")) + host
    elif voice == "outsider" or (voice == "customer" and not facts.key_account and rng.random() < 0.15):
        host = rng.choice(_PERSONAL)
    site = rng.choice(("", "my.", "portal.", "secure.")) + link_host
    return Sender(org, f"{name} <{mailbox}@{host}>", f"https://{site}/{rng.choice('airv')}/{rng.getrandbits(24):06x}")


def _organisations(facts: MailFacts, known: Directory) -> list[str]:
    match facts.kind.voice:
        case "supplier":
            return list(known.suppliers)
        case "colleague":
            return [known.us]
        case "stranger":
            return FRAMES.strangers
        case "official":
            return FRAMES.law_firms
        case _:
            return [name for name in FRAMES.customers if (name in known.key_accounts) == facts.key_account]


def _look_alike(rng: Random, real: str) -> str:
    name = real.removesuffix(".example")
    misspelt = rng.choice([name.replace(old, new, 1) for old, new in _SWAPS if old in name])
    word = rng.choice(("billing", "pay", "accounts", "online", "hq", "app"))
    return rng.choice((misspelt, misspelt, f"{name}-{word}", f"{word}-{name}", f"{real}.{word}-center")) + ".example"
