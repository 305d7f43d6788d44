"""Periodic jobs that archive finished episodes and end idle ones."""
