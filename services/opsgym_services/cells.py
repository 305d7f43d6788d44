"""The CRM service: rows of imported customer data."""

from typing import Literal, get_args

from opsgym_services.records import Record
from opsgym_services.tool import Refusal, tool

Column = Literal["email", "phone", "date"]
COLUMNS: tuple[Column, ...] = get_args(Column)
LONGEST_VALUE = 254  # the longest email address that SMTP carries


class Row(Record):
    """A customer as another system exported them, so any cell may be badly written."""

    row_id: str
    name: str
    country: str
    email: str
    phone: str
    date: str


class Correction(Record):
    row: Row
    column: Column


@tool("crm")
def correct_cell(*, row: Row, column: str, value: str) -> Correction:
    """Stores the value as given, less any padding. Whether it is any better is not the CRM's to say."""
    known = next((each for each in COLUMNS if each == column.strip().lower()), None)
    if known is None:
        raise Refusal(f"The column {column[:40]!r} cannot be corrected. Give one of {', '.join(COLUMNS)}.")
    if not 0 < len(value := value.strip()) <= LONGEST_VALUE:
        raise Refusal(f"A cell holds from 1 to {LONGEST_VALUE} characters.")
    return Correction(row=row.replace(**{known: value}), column=known)
