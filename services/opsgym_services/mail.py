"""The ticketing service: mail in a shared inbox."""

from typing import Literal, get_args

from opsgym_services.records import Record
from opsgym_services.tool import Refusal, tool

Category = Literal["billing", "technical", "spam", "other"]
CATEGORIES: tuple[Category, ...] = get_args(Category)
PRIORITIES = range(6)


class Email(Record):
    email_id: str
    sender: str
    received: str
    subject: str
    body: str


class Filing(Record):
    """Where a mail was put."""

    category: Category
    priority: int


class Triaged(Record):
    email_id: str
    filing: Filing


@tool("ticketing")
def triage_email(*, email: Email, filed: Filing | None, category: str, priority: int) -> Triaged:
    if filed:
        raise Refusal(f"{email.email_id} is already triaged, and the first answer counts.")
    folder = next((each for each in CATEGORIES if each == category.strip(" \t\n.").lower()), None)
    if folder is None:
        raise Refusal(f"There is no category {category[:40]!r}. Give one of {', '.join(CATEGORIES)}.")
    if priority not in PRIORITIES:
        raise Refusal(f"The priority must be from {PRIORITIES[0]} to {PRIORITIES[-1]}.")
    return Triaged(email_id=email.email_id, filing=Filing(category=folder, priority=priority))
