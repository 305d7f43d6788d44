"""The supply environment. Start reading at env.py."""

from opsgym.envs.supply.env import Supply

__all__ = ["Supply"]
