"""Databases of a test's own."""

import uuid

KINDS = ("sqlite", "postgres")


def empty(kind, stack, folder):
    """The URL of a new one: a file in `folder`, or a database on the deployment's Postgres."""
    name = f"test_{uuid.uuid4().hex}"
    if kind == "sqlite":
        return f"sqlite:///{folder}/{name}.sqlite"
    stack.sql(f"CREATE DATABASE {name}")
    return f"{stack.variables('migrate')['OPSGYM_DATABASE_URL'].rpartition('/')[0]}/{name}"
