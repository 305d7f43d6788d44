"""Agents. Each chooses a step from the steps so far and keeps no state, so any worker can continue a trial."""
