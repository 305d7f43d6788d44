"""Builders of actions, for the policies and the shortcuts."""

from opsgym.types import Json
from opsgym_services.crm import COLUMNS
from opsgym_services.ticketing import Intent


def idle() -> Json:
    return {"type": "noop"}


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
