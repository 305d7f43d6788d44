"""From a plan to the text of its mail."""

from datetime import date, datetime, timedelta
from random import Random

from opsgym.envs.office.countries import COUNTRIES, MONTHS, WEEKDAYS
from opsgym.envs.office.mail import senders
from opsgym.envs.office.mail.bank import FRAMES
from opsgym.envs.office.mail.plans import Deadline, Plan
from opsgym.envs.office.models import Directory
from opsgym.types import Split
from opsgym_services.ticketing import Email

NEAR_DAYS = 2
_COUNTRIES = list(COUNTRIES.values())


def write(rng: Random, split: Split, plan: Plan, known: Directory, email_id: str, received: datetime) -> Email:
    kind, voice, today = plan.kind, FRAMES.voices[plan.kind.voice], received.date()
    country = rng.choice(_COUNTRIES)
    first, last = country.person(rng)
    sender = senders.sender(rng, plan, known, first, last)
    facts = _details(rng, today) | {
        "us": known.us,
        "org": sender.org,
        "link": sender.link,
        "service": FRAMES.suppliers.get(sender.org),
        "first": first,
        "last": last,
        "name": rng.choice([name for name in country.first_names if name != first]),
        "phone": f"+{country.code} {' '.join(country.number(rng))}",
    }
    subject, text = kind.pick(rng, split, facts).split(" :: ")

    if plan.deadline:
        wordings = FRAMES.deadlines[kind.deadline or ("answer" if kind.need == 1 else "fix")]
        # After a link, the sentence would look like a part of it.
        gap = "\n\n" if sender.link in text else rng.choice((" ", " ", "\n\n"))
        text += gap + wordings.pick(rng, split, {"when": _when(rng, today, plan.deadline)})
    aside = tone = None
    if kind.need or kind.category == "spam":
        aside, tone = rng.choice((voice.asides, None, None)), rng.choice((voice.pushy, voice.mild, None, None, None))
    if tone and tone is voice.pushy and not subject.startswith("Re:"):
        subject = rng.choice(("{}", "URGENT: {}", "[Important] {}")).format(subject)

    before, after = (
        [each.pick(rng, split, facts) for each in pair if each]
        for pair in ((voice.openings, aside), (tone, voice.closings))
    )
    body = "\n\n".join((*before, text, *after)).lstrip()
    if kind.voice == "customer" and rng.random() < 0.12:  # typed in a hurry
        subject, body = subject.lower(), body.replace("n't", "nt").replace("I'm", "Im").replace("\n\n", "\n")
    stamp = f"{WEEKDAYS[today.weekday()]} {today.day} {MONTHS[today.month - 1]} {today.year}, {received:%H:%M}"
    return Email(email_id=email_id, sender=sender.header, received=stamp, subject=subject, body=body)


def _details(rng: Random, today: date) -> dict[str, object]:
    """Facts that make a mail specific and that no label depends on."""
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
