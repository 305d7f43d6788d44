import re
from collections import Counter
from datetime import datetime, timedelta
from random import Random
from urllib.parse import urlsplit

import pytest

from opsgym.envs.office import Office, mail
from opsgym.envs.office.countries import MONTHS, WEEKDAYS
from opsgym.envs.office.mail import FRAMES, KINDS
from opsgym.types import Scenario


def written(split, count):
    rng = Random(split)
    for _ in range(count):
        facts, known = mail.draw_mail_facts(rng, ()), mail.draw_directory(rng)
        received = datetime.fromisoformat("2025-01-06T09:00") + timedelta(
            weeks=rng.randrange(60), days=rng.randrange(5)
        )
        yield facts, known, received.date(), mail.write_email(rng, split, facts, known, "M-1", received)


@pytest.fixture(scope="module")
def mails():
    return [*written("train", 2000), *written("test", 2000)]


def hosts(email):
    links = re.findall(r"https://\S+", email.body)
    return [email.sender.rstrip(">").partition("@")[2], *(urlsplit(link).hostname for link in links)]


def is_on(host, domain):
    return host == domain or host.endswith(f".{domain}")


def days_given(text, today):
    """The deadlines in a mail, read the way a person with a calendar would."""
    days = [int(hours) // 24 for hours in re.findall(r"within (\d+) hours", text)]
    days += map(int, re.findall(r"within (\d+) days", text))
    days += [0] * len(re.findall(r"\btoday\b", text)) + [1] * len(re.findall(r"by (?:noon )?tomorrow", text))
    named = set(re.findall(r"(?:by|no later than) (\d+ [A-Z]\w+|[A-Z]\w+day|[A-Z]\w+ \d+)\b", text))
    for ahead in range(1, 30 if named else 1):
        day = today + timedelta(days=ahead)
        month = MONTHS[day.month - 1]
        names = [f"{day.day} {month}", f"{month} {day.day}", f"{month[:3]} {day.day}"]
        names += [WEEKDAYS[day.weekday()]] * (ahead < 7)
        days += [ahead] * bool(named.intersection(names))
    return days


def test_the_written_priority_rule_gives_the_label_from_the_mail_and_the_directory(mails):
    for facts, known, today, email in mails:
        category, priority = facts.label
        if category == "spam" or facts.kind.need == 0:
            assert priority == 0
            continue
        key_account = any(is_on(hosts(email)[0], each) for each in known.key_accounts.values())
        days = days_given(email.body, today)
        assert len(days) == bool(facts.deadline), email
        assert priority == facts.kind.need + key_account + any(each <= 2 for each in days), email


def test_a_mail_from_us_or_a_supplier_is_spam_exactly_when_a_host_is_off_its_domain(mails):
    outcomes = Counter()
    for facts, known, _, email in mails:
        if facts.kind.voice in ("supplier", "colleague"):
            companies = known.suppliers if facts.kind.voice == "supplier" else {known.us: known.domain}
            [domain] = [domain for name, domain in companies.items() if name.lower() in email.body.lower()]
            sender_is_real, *links_are_real = (is_on(host, domain) for host in hosts(email))
            assert (facts.label[0] == "spam") != (sender_is_real and all(links_are_real)), email
            outcomes[facts.label[0], sender_is_real] += 1
    assert outcomes["spam", True] > 50 and outcomes["spam", False] > 50 and outcomes["billing", True] > 50


def test_writing_as_a_supplier_is_no_sign_of_spam(mails):
    forged = [facts.forged for facts, *_ in mails if facts.kind.voice == "supplier"]
    assert sum(forged) / len(forged) == pytest.approx(0.5, abs=0.06)


def test_labels_come_at_their_stated_rates(mails):
    counts = Counter(facts.label for facts, *_ in mails)
    assert sum(mail.LABELS.values()) == pytest.approx(1)
    assert {label: count / len(mails) for label, count in counts.items()} == pytest.approx(mail.LABELS, abs=0.015)


def test_shouting_says_nothing_of_the_priority(mails):
    asking = [(email.subject.startswith("URGENT"), facts.label[1]) for facts, *_, email in mails if facts.label[1]]
    shouted, calm = ([priority for loud, priority in asking if loud == wanted] for wanted in (True, False))
    assert set(shouted) == {1, 2, 3, 4, 5}
    assert sum(shouted) / len(shouted) == pytest.approx(sum(calm) / len(calm), abs=0.3)


def test_every_kind_is_drawn_and_reads_cleanly(mails):
    assert {facts.kind.name for facts, *_ in mails} == {kind.name for kind in KINDS}
    for *_, email in mails:
        assert not re.search(r"[{}\[\]]|None\b(?! of)|::|  |\n\n\n", email.body), email
        assert all(re.search(r"(\.example|\bexample\.(com|net|org))$", host) for host in hosts(email))


def test_the_test_split_shares_no_wording_with_the_others():
    tones = [each for voice in FRAMES.voices.values() for each in (voice.asides, voice.pushy, voice.mild) if each]
    banks = [*KINDS, *FRAMES.deadlines.values(), *tones]
    assert not {each for bank in banks for each in bank.seen} & {each for bank in banks for each in bank.unseen}

    def text(split):
        inboxes = (Office().generate(Scenario("office", "email_triage", split, seed)).work for seed in range(60))
        return "".join(email.body for inbox in inboxes for email in inbox.emails)

    def shown(side, text):
        longest = (
            max(re.split(r"\[.*?\]|\{.*?\}| :: ", each), key=len) for kind in KINDS for each in getattr(kind, side)
        )
        return sum(each in text for each in longest if len(each) > 45)

    train, test = text("train") + text("validation"), text("test")
    assert (shown("unseen", train), shown("seen", test)) == (0, 0)
    assert min(shown("seen", train), shown("unseen", test)) > 80
