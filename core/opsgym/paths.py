"""Paths as people type them."""

import os
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """With `~` for a home. As in a shell, a `~name` that is no user's stays, where pathlib would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
