"""All that this version promises."""

from itertools import chain
from pathlib import Path

from tests.promises import commands, environments, library, server
from tests.promises.facts import gathered

RELEASES = Path(__file__).with_name("releases")


def of(stack):
    return gathered(chain(library.facts(), commands.facts(), environments.facts(), server.facts(stack)))
