"""Runs the trials of evaluations."""
