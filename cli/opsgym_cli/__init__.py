"""The `opsgym` command."""
