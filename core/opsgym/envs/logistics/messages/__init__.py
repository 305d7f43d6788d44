"""Judges a message to the customer against the facts of the order."""

from .facts import Facts, Verdict
from .verdict import judge

__all__ = ["Facts", "Verdict", "judge"]
