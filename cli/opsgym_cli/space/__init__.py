"""Writes an environment out as a folder for `openenv push`."""
