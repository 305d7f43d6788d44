"""Who a mail is from and where its link leads. Every domain is reserved for examples."""

from random import Random
from typing import NamedTuple

from opsgym.envs.office.mail.bank import FRAMES
from opsgym.envs.office.mail.plans import Plan
from opsgym.envs.office.models import Directory

_PERSONAL = ("example.com", "example.net", "example.org")
_SWAPS = (("m", "rn"), ("l", "1"), ("o", "0"), ("i", "l"), ("e", "ee"))


class Sender(NamedTuple):
    org: str
    header: str
    link: str


def domain(company: str) -> str:
    return f"{company.lower().replace(' ', '')}.example"


def directory(rng: Random) -> Directory:
    us = rng.choice(FRAMES.companies)
    return Directory(
        us=us,
        domain=domain(us),
        key_accounts={name: domain(name) for name in rng.sample(FRAMES.customers, 3)},
        suppliers={name: domain(name) for name in rng.sample(list(FRAMES.suppliers), 3)},
    )


def sender(rng: Random, plan: Plan, known: Directory, first: str, last: str) -> Sender:
    voice, org = plan.kind.voice, rng.choice(_organisations(plan, known))
    name, family = f"{first} {last}", last.replace("'", "")
    mailbox = rng.choice((first, f"{first}.{family}", f"{first[0]}{family}")).lower()
    host = link_host = domain(org)
    if plan.forged:
        link_host = _look_alike(rng, host)
        # A sender's address can be faked outright, and then only the link gives a supplier's mail away.
        host = host if voice == "supplier" and rng.random() < 0.35 else link_host
    if voice == "supplier":
        about_money = plan.kind.category != "technical"
        mailbox = rng.choice(("billing", "accounts", "no-reply") if about_money else ("support", "alerts", "no-reply"))
        name = org + rng.choice(("", " Billing" if about_money else " Support"))
        host = rng.choice(("", "", "mail.", "notify.")) + host
    elif voice == "outsider" or (voice == "customer" and not plan.key_account and rng.random() < 0.15):
        host = rng.choice(_PERSONAL)
    site = rng.choice(("", "my.", "portal.", "secure.")) + link_host
    return Sender(org, f"{name} <{mailbox}@{host}>", f"https://{site}/{rng.choice('airv')}/{rng.getrandbits(24):06x}")


def _organisations(plan: Plan, known: Directory) -> list[str]:
    match plan.kind.voice:
        case "supplier":
            return list(known.suppliers)
        case "colleague":
            return [known.us]
        case "stranger":
            return FRAMES.strangers
        case "official":
            return FRAMES.law_firms
        case _:
            return [name for name in FRAMES.customers if (name in known.key_accounts) == plan.key_account]


def _look_alike(rng: Random, real: str) -> str:
    name = real.removesuffix(".example")
    misspelt = rng.choice([name.replace(old, new, 1) for old, new in _SWAPS if old in name])
    word = rng.choice(("billing", "pay", "accounts", "online", "hq", "app"))
    return rng.choice((misspelt, misspelt, f"{name}-{word}", f"{word}-{name}", f"{real}.{word}-center")) + ".example"
