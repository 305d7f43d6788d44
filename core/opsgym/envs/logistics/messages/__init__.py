"""The message to the customer: parsing its typed fields, and checking them and its text against the order."""

from opsgym.envs.logistics.messages.update import INVALID_DATE, Update
from opsgym.envs.logistics.messages.verdict import Verdict, judge

__all__ = ["INVALID_DATE", "Update", "Verdict", "judge"]
