"""Adapters that let other harnesses play the environments. verifiers needs a top-level name: `opsgym_verifiers`."""
