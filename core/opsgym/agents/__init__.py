"""Agents choose each move from the steps so far and nothing else, so any worker can take a trial over."""
