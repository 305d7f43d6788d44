"""Plays an external evaluation on the caller's machine, with a worker's own parts over claims in place of SQL."""
