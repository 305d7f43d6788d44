"""The Lua scripts, by name. Each begins with scripts/shared.lua."""

import hashlib
from importlib.resources import files

_FILES = {each.name.removesuffix(".lua"): each.read_bytes() for each in (files(__package__) / "scripts").iterdir()}
SOURCES = {name: _FILES["shared"] + source for name, source in _FILES.items() if name != "shared"}
DIGESTS = {name: hashlib.sha1(source).hexdigest() for name, source in SOURCES.items()}
