"""Alembic's entry point. The caller supplies the connection and holds the migration lock on it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
with context.begin_transaction():
    context.run_migrations()
