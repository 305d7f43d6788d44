"""The audit's checks. Each raises CheckFailed or returns what it found."""
