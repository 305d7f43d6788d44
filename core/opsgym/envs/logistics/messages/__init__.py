"""The message to the customer: its typed facts, its text, and what in it is true."""

from .update import INVALID_DATE, Update
from .verdict import Verdict, judge

__all__ = ["INVALID_DATE", "Update", "Verdict", "judge"]
