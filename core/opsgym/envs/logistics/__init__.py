"""The logistics environment. Start reading at env.py."""

from opsgym.envs.logistics.env import Logistics

__all__ = ["Logistics"]
