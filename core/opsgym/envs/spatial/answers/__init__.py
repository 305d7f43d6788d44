"""Reads the answer out of a reply. It is never told the right one, so no wording can do better than a guess."""

from .reading import exact, read
from .words import LONGEST

__all__ = ["LONGEST", "exact", "read"]
