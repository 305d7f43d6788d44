"""Training with TRL. Importing this package does not load torch."""

from opsgym.training.factory import EnvironmentFactory

__all__ = ["EnvironmentFactory"]
