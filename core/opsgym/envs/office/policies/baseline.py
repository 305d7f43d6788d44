"""The baseline policy: the keyword lists and regular expressions that someone would write in an afternoon."""

import re
from functools import partial
from random import Random

from opsgym.envs.office.countries import COUNTRIES
from opsgym.envs.office.policies.moves import correct, decide, idle, open_cells, triage
from opsgym.envs.shared.data_files import load
from opsgym.types import Json

_KEYWORDS: dict[str, dict[str, str]] = load("office", "keywords.toml")


def baseline(observation: Json, rng: Random) -> Json:
    job = {"email_triage": _mail, "data_cleaning": _cell, "support_escalation": _ticket}[observation["task_id"]]
    return job(observation)


def _first_match(table: str, text: str, otherwise: str) -> str:
    return next((name for name, words in _KEYWORDS[table].items() if re.search(words, text.lower())), otherwise)


def _mail(observation: Json) -> Json:
    """Checks no domain for phishing, and works out no dates."""
    email = observation["emails"][0]
    text = f"{email['subject']} {email['body']}"
    category, level = _first_match("categories", text, "other"), int(_first_match("levels", text, "1"))
    key_account = any(each in email["sender"] for each in observation["directory"]["key_accounts"].values())
    soon = bool(_first_match("signs", text, ""))
    return triage(email["email_id"], category, 0 if category == "spam" or not level else level + key_account + soon)


def _ticket(observation: Json) -> Json:
    """Takes a denied threat for a real one, knows no threat to leave, and takes the first figure that it sees."""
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


def _cell(observation: Json) -> Json:
    for row, column in open_cells(observation):
        if (value := _tidied(row, column)) != row[column]:
            return correct(row, column, value)
    return idle()


def _tidied(row: Json, column: str) -> str:
    """Knows no month names, takes every date in figures as month first, and keeps extensions."""
    text: str = row[column]
    if column == "email":
        return found[0] if (found := re.search(r"[\w.+-]+@[\w.-]*\w", text.lower().replace(" ", ""))) else text
    if column == "phone":
        code = "" if "+" in text else COUNTRIES[row["country"]].code
        return "+" + code + re.sub(r"\D", "", text).lstrip("0")
    if found := re.fullmatch(r"(\d\d?)\D(\d\d?)\D(?:20)?(\d\d)", text):
        return f"20{found[3]}-{found[1]:0>2}-{found[2]:0>2}"
    return text[:10] if re.match(r"\d{4}-", text) else text
