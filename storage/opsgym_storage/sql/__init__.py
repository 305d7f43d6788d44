"""Durable state in SQL: finished episodes, evaluations, trials, judgings and keys."""
