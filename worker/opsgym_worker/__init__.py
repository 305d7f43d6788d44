"""The worker, which runs trials, archives finished episodes and ends idle ones."""
