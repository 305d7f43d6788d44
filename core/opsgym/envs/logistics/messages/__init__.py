"""The message to the customer: its typed facts, its text, and what in it is true."""

from .update import Update
from .verdict import Verdict, judge

__all__ = ["Update", "Verdict", "judge"]
