"""The audit's checks. Each raises CheckFailed or NotChecked, or returns a sentence on what it verified."""
