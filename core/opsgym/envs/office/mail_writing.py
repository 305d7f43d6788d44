"""For `email_triage`: writes a mail and its sender from its facts. Every domain is one reserved for examples."""

from datetime import date, datetime, timedelta
from random import Random
from typing import NamedTuple

from opsgym.envs.office.countries import COUNTRIES, MONTHS, WEEKDAYS
from opsgym.envs.office.mail_facts import FRAMES, Deadline, MailFacts
from opsgym.envs.office.models import Directory
from opsgym.types import Split
from opsgym_services.ticketing import Email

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
