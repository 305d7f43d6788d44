"""The triage environment. Start reading at env.py."""

from opsgym.envs.triage.env import Triage

__all__ = ["Triage"]
