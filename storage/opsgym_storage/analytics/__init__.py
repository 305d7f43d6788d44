"""Read-only statistics over stored episodes: scores, comparisons and leaderboards."""
