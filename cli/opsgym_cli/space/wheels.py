"""Packs installed distributions back into wheels, so that a Space runs exactly the code that runs here.

Building them instead would need their source, a build backend and the network.
"""

import base64
import csv
import hashlib
import io
import json
import pkgutil
import zipfile
from collections.abc import Iterator, Sequence
from importlib.metadata import Distribution, distribution
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from opsgym.errors import InvalidInput

_INSTALLER_FILES = {"INSTALLER", "RECORD", "REQUESTED", "direct_url.json", "uv_cache.json"}
_IMAGE_PLATFORM = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


def pack(package: Distribution) -> tuple[str, bytes]:
    """Returns the wheel's file name and content."""
    if "-none-any" not in (package.read_text("WHEEL") or ""):
        raise InvalidInput("not_portable", f"{package.name} is not a pure Python package, so it cannot be exported.")
    stem = f"{_module_name(package)}-{package.version}"
    record, content = io.StringIO(), io.BytesIO()
    with zipfile.ZipFile(content, "w") as wheel:
        for name, path in sorted(_files(package)):
            data = path.read_bytes()
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            csv.writer(record).writerow((name, f"sha256={digest}", len(data)))
            wheel.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)  # undated, so it is reproducible
        csv.writer(record).writerow((f"{stem}.dist-info/RECORD", "", ""))
        wheel.writestr(zipfile.ZipInfo(f"{stem}.dist-info/RECORD"), record.getvalue())
    return f"{stem}-py3-none-any.whl", content.getvalue()


def pins(packages: Sequence[Distribution]) -> list[str]:
    """Pins every dependency of these packages to its installed version."""
    own, found = {canonicalize_name(each.name) for each in packages}, set()
    seen: set[tuple[str, str]] = set()
    waiting = [(each, "") for each in packages]
    while waiting:
        package, extra = waiting.pop()
        for needed in map(Requirement, package.requires or ()):
            name, marker = canonicalize_name(needed.name), needed.marker
            # A dependency that only this machine or only the image needs is left unpinned.
            if name in own or (
                marker and not all(marker.evaluate(on | {"extra": extra}) for on in ({}, _IMAGE_PLATFORM))
            ):
                continue
            found.add(f"{name}=={Version(distribution(name).version).public}")
            waiting += [(distribution(name), each) for each in ("", *needed.extras) if (name, each) not in seen]
            seen.update((name, each) for each in ("", *needed.extras))
    return sorted(found)


def _module_name(package: Distribution) -> str:
    return canonicalize_name(package.name).replace("-", "_")


def _files(package: Distribution) -> Iterator[tuple[str, Path]]:
    is_editable = json.loads(package.read_text("direct_url.json") or "{}").get("dir_info", {}).get("editable")
    for file in package.files or ():
        if file.parts[0].endswith(".dist-info"):
            include = file.name not in _INSTALLER_FILES
        else:
            include = not is_editable and file.parts[0] != ".." and "__pycache__" not in file.parts
        if include:
            yield file.as_posix(), Path(str(file.locate()))
    for module in _editable_modules(package) if is_editable else ():
        yield from _source_of(module)


def _editable_modules(package: Distribution) -> set[str]:
    """An editable install lists folders, which may hold tests too. Modules are chosen by name or entry point."""
    links = (file for file in package.files or () if file.suffix == ".pth")
    folders = [line for file in links for line in file.read_text().splitlines()]
    named = {each.name for each in pkgutil.iter_modules(folders) if each.name.startswith(_module_name(package))}
    return named | {each.module.partition(".")[0] for each in package.entry_points}


def _source_of(module: str) -> Iterator[tuple[str, Path]]:
    spec = find_spec(module)
    assert spec, f"{module} is installed"
    if spec.origin and not spec.submodule_search_locations:
        yield Path(spec.origin).name, Path(spec.origin)
    for folder in map(Path, spec.submodule_search_locations or ()):
        for path in folder.rglob("*"):
            name = Path(module) / path.relative_to(folder)
            if path.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in name.parts):
                yield name.as_posix(), path
