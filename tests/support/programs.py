"""Finds the servers' programs. Run as a module, it prints the packages that are missing."""

import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
_POSTGRES_HOMES = ("usr/lib/postgresql/*", "usr/pgsql-*", "opt/homebrew/opt/postgresql*", "usr/local/opt/postgresql*")


def find(name):
    homes = [home / "bin" for pattern in _POSTGRES_HOMES for home in sorted(Path("/").glob(pattern), reverse=True)]
    places = [ROOT / ".tools" / "bin", None, *homes]
    return next(filter(None, (shutil.which(name, path=place) for place in places)), None)


def missing():
    redis = find("redis-server")
    version = redis and re.search(r"v=(\d+)", subprocess.check_output([redis, "--version"], text=True))
    present = {"redis-server": version and int(version[1]) >= 7, "postgresql": find("initdb")}
    return [package for package, found in present.items() if not found]


if __name__ == "__main__":
    print(*missing())
