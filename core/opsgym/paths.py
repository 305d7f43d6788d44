"""Expands `~` in the paths that users type."""

import os
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """As in a shell, `~name` is left alone if there is no such user. pathlib would raise instead."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
