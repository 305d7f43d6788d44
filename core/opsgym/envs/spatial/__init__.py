"""The spatial environment. Start reading at env.py."""

from opsgym.envs.spatial.env import Spatial

__all__ = ["Spatial"]
