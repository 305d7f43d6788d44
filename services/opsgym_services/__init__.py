"""The stateless tool services. They know records, and nothing of tasks, rewards or answers."""
