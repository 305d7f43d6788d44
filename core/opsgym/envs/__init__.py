"""The environments that ship with opsgym. Each is registered by an entry point."""
