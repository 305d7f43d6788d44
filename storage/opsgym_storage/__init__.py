"""Live episodes in Redis; history and evaluations in SQL."""
