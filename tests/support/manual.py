"""The README and the pages under docs/, and their fenced blocks."""

import os
import re
import textwrap
from typing import NamedTuple

from tests.support.programs import ROOT

DOCS = ROOT / "docs"
_FILES = (ROOT / "README.md", *sorted(DOCS.rglob("*.md")))
# Keyed by the path from docs/, as links between pages are.
PAGES = {os.path.relpath(page, DOCS): page.read_text("utf-8") for page in _FILES}
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    text: str
    lead: str  # the paragraph before it


def blocks(page):
    return blocks_in(PAGES[page])


def blocks_in(text):
    return [
        Block(found[1], textwrap.dedent(found[2]), text[: found.start()].rstrip().rpartition("\n\n")[2])
        for found in FENCED.finditer(text)
    ]


def example(page, language):
    """The text of the page's only block in that language."""
    [text] = [each.text for each in blocks(page) if each.language == language]
    return text
