"""The built-in policies, and the action builders that they share with the audit's shortcuts."""

import re
from collections.abc import Callable
from functools import partial
from random import Random

from pydantic_core import to_jsonable_python

from opsgym import Json, Policy, Privileged
from opsgym.envs.office.countries import COUNTRIES, MONTHS, Country
from opsgym.envs.office.models import Inbox, Queue, State, Table
from opsgym.envs.office.support_decisions import ANSWERS, right_values
from opsgym.envs.shared.data_files import load
from opsgym.envs.tickets.replies import example_note
from opsgym_services.crm import COLUMNS
from opsgym_services.ticketing import CATEGORIES, FIELDS, PRIORITIES, Intent


def triage(email_id: str, category: str, priority: int) -> Json:
    return {"type": "triage_email", "email_id": email_id, "category": category, "priority": priority}


def correct(row: Json, column: str, value: str) -> Json:
    return {"type": "correct_cell", "row_id": row["row_id"], "column": column, "value": value}


def decide(ticket_id: str, intent: Intent, **fields: str | float) -> Json:
    return {"type": "support_decision", "ticket_id": ticket_id, "intent": intent, **fields}


def open_cells(observation: Json) -> list[tuple[Json, str]]:
    """The row and column of each cell that has had no answer."""
    cells = ((row, column) for row in observation["dataset"] for column in COLUMNS)
    return [(row, column) for row, column in cells if f"{row['row_id']}.{column}" not in observation["cleaned_cells"]]


def clean_value(row: Json, column: str) -> str:
    """The cell in the format that the rules require, worked out only from what the agent sees."""
    country = COUNTRIES[row["country"]]
    if column == "email":
        return _clean_email(row[column])
    return (_clean_phone if column == "phone" else _clean_date)(row[column], country)


def _clean_email(text: str) -> str:
    text = text.lower().rpartition("<")[2].removeprefix("mailto:").removesuffix("(work)")
    for word, sign in (("at", "@"), ("dot", ".")):
        text = re.sub(rf"[ (\[]{word}[ )\]]", sign, text)
    return re.sub(r"([@.])\1+", r"\1", text.replace(" ", "").replace(",", ".")).strip(">;.")


def _clean_phone(text: str, country: Country) -> str:
    number = re.sub(r"[^+\d]", "", re.split(r"ext|x", text)[0].replace("(0)", ""))
    if number.startswith(("+", "00")):
        return "+" + number.lstrip("+0")
    return f"+{country.code}{number.removeprefix(country.trunk)}"


def _clean_date(text: str, country: Country) -> str:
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


_KEYWORDS: dict[str, dict[str, str]] = load("office", "keywords.toml")


def baseline(observation: Json, rng: Random) -> Json:
    """Uses simple keyword lists and regular expressions."""
    if observation["task_id"] == "data_cleaning":
        return next_correction(observation, _roughly_cleaned)
    return (_baseline_mail if observation["task_id"] == "email_triage" else _baseline_ticket)(observation)


def _first_match(table: str, text: str, otherwise: str) -> str:
    return next((name for name, words in _KEYWORDS[table].items() if re.search(words, text.lower())), otherwise)


def _baseline_mail(observation: Json) -> Json:
    """Does not check domains for phishing, and does not work out dates."""
    email = observation["emails"][0]
    text = f"{email['subject']} {email['body']}"
    category, level = _first_match("categories", text, "other"), int(_first_match("levels", text, "1"))
    key_account = any(each in email["sender"] for each in observation["directory"]["key_accounts"].values())
    soon = bool(_first_match("signs", text, ""))
    return triage(email["email_id"], category, 0 if category == "spam" or not level else level + key_account + soon)


def _baseline_ticket(observation: Json) -> Json:
    """Mistakes a denied threat for a real one, misses threats to leave, and uses the first figure that it sees."""
    ticket = observation["tickets"][0]
    item, text = ticket["ticket_id"], f"{ticket['subject']} {ticket['body']}"
    answer = partial(decide, item, reply=f"Please quote {item} if you write again.")
    unresolved = [each["about"] for each in ticket["customer"]["previous_tickets"] if each["status"] == "unresolved"]
    repeated = "repeat" if len(set(unresolved)) < len(unresolved) else ""
    if ground := _first_match("grounds", text, repeated):
        return answer("escalate", ground=ground)
    step = _first_match("next_steps", text, "details")
    if not (measure := _KEYWORDS["measures"].get(step)):
        return answer("resolve", next_step=step, figure=0)
    if found := re.search(_KEYWORDS["figures"][measure], text):
        return answer("resolve", next_step=step, figure=float(found[1].replace(",", "")))
    return answer("ask_for_information", missing=measure)


def next_correction(observation: Json, clean: Callable[[Json, str], str]) -> Json:
    for row, column in open_cells(observation):
        if (value := clean(row, column)) != row[column]:
            return correct(row, column, value)
    return {"type": "noop"}


def _roughly_cleaned(row: Json, column: str) -> str:
    """Does not know month names, reads every numeric date as month first, and keeps phone extensions."""
    text: str = row[column]
    if column == "email":
        return found[0] if (found := re.search(r"[\w.+-]+@[\w.-]*\w", text.lower().replace(" ", ""))) else text
    if column == "phone":
        code = "" if "+" in text else COUNTRIES[row["country"]].code
        return "+" + code + re.sub(r"\D", "", text).lstrip("0")
    if found := re.fullmatch(r"(\d\d?)\D(\d\d?)\D(?:20)?(\d\d)", text):
        return f"20{found[3]}-{found[1]:0>2}-{found[2]:0>2}"
    return text[:10] if re.match(r"\d{4}-", text) else text


def reference(state: State, rng: Random) -> Json:
    """Reads the hidden labels of mails and tickets, but cleans a table using only what the agent sees."""
    match state.work:
        case Inbox() as inbox:
            item = state.pending[0]
            return triage(item, inbox.answers[item].category, inbox.answers[item].priority)
        case Table() as table:
            seen = {"dataset": to_jsonable_python(table.rows), "cleaned_cells": list(state.marks)}
            return next_correction(seen, clean_value)
        case Queue() as queue:
            case = next(each for each in queue.cases if each.ticket.ticket_id not in queue.handled)
            fields = {name: values[0] for name, values in right_values(case.facts).items()}
            item = case.ticket.ticket_id
            return decide(item, queue.answers[item], **fields, reply=example_note(case.facts))


def random(observation: Json, rng: Random) -> Json:
    """Gives any answer for any open item. For a cell, it copies a value from the same column."""
    if observation["task_id"] == "email_triage":
        return triage(rng.choice(observation["emails"])["email_id"], rng.choice(CATEGORIES), rng.choice(PRIORITIES))
    if observation["task_id"] == "support_escalation":
        ticket, intent = rng.choice(observation["tickets"]), rng.choice(list(ANSWERS))
        values: tuple[str, float] = (rng.choice(rng.choice(ANSWERS[intent])), rng.choice((0, rng.randint(1, 60))))
        return decide(ticket["ticket_id"], intent, **{name: values[index] for index, name in enumerate(FIELDS[intent])})
    row, column = rng.choice(open_cells(observation))
    return correct(row, column, rng.choice(observation["dataset"])[column])


POLICIES: dict[str, Policy | Privileged] = {
    "reference": Privileged(reference),
    "baseline": baseline,
    "random": random,
    "noop": lambda observation, rng: {"type": "noop"},
}
