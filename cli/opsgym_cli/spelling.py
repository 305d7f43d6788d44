"""Points out a variable that is nearly a setting, since the default that applies instead can go unnoticed for long."""

import os
import sys
from difflib import get_close_matches

_PREFIX = "OPSGYM_"
_OF_CLIENTS = ("URL", "API_KEY")
_ALIKE = 0.88  # a slip of a letter or two. Other names may be a later release's, or hold a model's key


def warn_of_slips() -> None:
    if not (given := sorted(name.removeprefix(_PREFIX) for name in os.environ if name.startswith(_PREFIX))):
        return
    from opsgym.settings import Settings

    known = [*map(str.upper, Settings.model_fields), *_OF_CLIENTS]
    for name in given:
        shuffled = [each for each in known if sorted(each) == sorted(name.upper())]
        if name.upper() not in known and (meant := shuffled or get_close_matches(name.upper(), known, 1, _ALIKE)):
            print(f"Warning: {_PREFIX}{name} is no setting. Did you mean {_PREFIX}{meant[0]}?", file=sys.stderr)
