"""The `opsgym` command, and the wiring of local mode."""
