"""Checks that an environment's scores cannot be earned without doing the job."""

from opsgym.audit.report import Replay, Report, Scores, TaskReport, Verdict
from opsgym.audit.runner import check_env

__all__ = ["Replay", "Report", "Scores", "TaskReport", "Verdict", "check_env"]
