"""The worker: plays trials for Celery, and keeps house by archiving, sweeping and ending idle episodes."""
