"""Training with TRL. Only the modules that `opsgym train` and `opsgym eval --weights` import load torch."""

from opsgym.training.factory import EnvironmentFactory

__all__ = ["EnvironmentFactory"]
