"""Live state in Redis: episodes, the outbox, sessions, rate limits and the key cache."""
