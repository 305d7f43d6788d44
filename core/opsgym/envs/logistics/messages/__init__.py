"""The message to the customer: its typed facts, its text, and what in it is true."""

from opsgym.envs.logistics.messages.update import INVALID_DATE, Update
from opsgym.envs.logistics.messages.verdict import Verdict, judge

__all__ = ["INVALID_DATE", "Update", "Verdict", "judge"]
