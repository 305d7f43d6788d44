"""The office environment. Start reading at env.py."""

from opsgym.envs.office.env import Office

__all__ = ["Office"]
