"""The desk environment: one shop's fulfilment and service desk, over all four services."""

from opsgym.envs.desk.env import Desk

__all__ = ["Desk"]
