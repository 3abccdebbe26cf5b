"""A result's manifest, which has the hashes of its files and of the data, and what has changed since it was written.

A path in a manifest is only ever compared with those found in the folder. None is opened, and no link is followed.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import Field, ValidationError, model_validator

from .._errors import ChangedError
from .._files import CHECKPOINT, as_json, as_utf8, digest_of, write_files
from .._locks import FOLDER_LOCK
from .._records.base import Fields

MANIFEST = "manifest.json"
SCENARIO = "scenario.toml"

Hex = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Manifest(Fields):
    """The content of manifest.json."""

    format: Literal[1] = 1
    name: str  # its own, which has a number if the folder held a manifest.json already
    scenario: str  # the name of the scenario's file, likewise
    files: dict[str, Hex]  # SHA-256, by path
    data: dict[str, str]  # as in report.json
    others: list[str]  # what the folder held beside the result, which is not checked
    signer: Hex | None = None  # the public key
    checksum: str = ""  # of the rest, which shows an accident to a manifest that is not signed

    @model_validator(mode="after")
    def _stays_in_the_folder(self) -> "Manifest":
        paths = (self.name, self.scenario, *self.files, *self.others)
        if any(part in ("", ".", "..") for path in paths for part in path.split("/")):
            raise ValueError("a path leads out of the folder")
        return self

    @property
    def signature(self) -> str:
        """The name of the signature's file."""
        return self.name.removesuffix(".json") + ".sig"

    def as_bytes(self) -> bytes:
        content = self.model_dump(exclude={"checksum"})
        return as_json(content | {"checksum": hashlib.sha256(as_json(content).encode()).hexdigest()}).encode()


def latest(folder: Path, name: str) -> str | None:
    """The last name that the folder holds in a series such as scenario.toml, scenario.2.toml and so on."""
    return _numbered(name, number) if (number := _last_number(folder, name)) else None


def next_name(folder: Path, name: str) -> str:
    """The name itself, or a numbered one if that is taken, since the folder may hold the user's own files."""
    return _numbered(name, _last_number(folder, name) + 1)


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else name.replace(".", f".{number}.")


def _last_number(folder: Path, name: str) -> int:
    pattern = name.replace(".", r"(?:\.([2-9]|[1-9][0-9]+))?\.")
    found = (re.fullmatch(pattern, path.name) for path in folder.glob(name.replace(".", "*.")))
    return max((int(each[1] or 1) for each in found if each), default=int(os.path.lexists(folder / name)))


def manifest_of(folder: Path, files: Mapping[str, str], data: Mapping[str, str], scenario: str) -> Manifest:
    """The manifest of files that have these hashes, whether or not they are in the folder yet."""
    others = [path for path, _ in _entries(folder, _folders_of(files)) if path not in files and path != CHECKPOINT]
    name = next_name(folder, MANIFEST)
    return Manifest(name=name, scenario=scenario, files=dict(sorted(files.items())), data=dict(data), others=others)


def write_manifest(
    folder: Path, data: Mapping[str, str], names: Collection[str] | None = None, *, keeps_checkpoint: bool = False
) -> None:
    """Writes the manifest of the files and subfolders with these names, or else of all that the folder holds.

    A checkpoint that will stay, for --resume, is listed among the other files.
    """
    files = {
        path: digest_of(Path(entry.path))
        for path, entry in _entries(folder, None, names)
        if entry.is_file(follow_symlinks=False) and entry.name != CHECKPOINT
    }
    manifest = manifest_of(folder, files, data, latest(folder, SCENARIO) or SCENARIO)
    if keeps_checkpoint:
        manifest = manifest.model_copy(update={"others": [*manifest.others, CHECKPOINT]})
    write_files(folder, {manifest.name: manifest.as_bytes()})


def read_manifest(folder: Path) -> Manifest:
    """Raises ChangedError unless the file is, to the byte, one that `as_bytes` gave."""
    path = folder / (latest(folder, MANIFEST) or MANIFEST)
    if path.is_symlink() or not path.is_file():
        raise ChangedError(f"{path} is missing, or is not a plain file. Without it, nothing can be checked.")
    content = path.read_bytes()
    try:
        manifest = Manifest.model_validate_json(content)
    except ValidationError as error:
        raise ChangedError(f"{path} was changed, or is not the manifest of a result.") from error
    if manifest.as_bytes() != content:
        raise ChangedError(f"{path} was changed.")
    if manifest.name != path.name:
        raise ChangedError(f"{path} was renamed from {manifest.name}.")
    return manifest


def changes(folder: Path, manifest: Manifest) -> list[str]:
    """A sentence for each file that was changed, added or removed. What the signature says is not looked at."""
    found = dict(_entries(folder, _folders_of(manifest.files)))
    expected = [*manifest.files, manifest.name, *([manifest.signature] if manifest.signer else [])]
    problems = []
    for path in expected:
        if path not in found:
            problems.append(f"{path} was removed.")
        elif not found[path].is_file(follow_symlinks=False):
            problems.append(f"{path} was replaced by a link, or by something else that is not a plain file.")
        elif path in manifest.files and digest_of(Path(found[path].path)) != manifest.files[path]:
            problems.append(f"{path} was changed.")
    for path in sorted(found.keys() - {*expected, *manifest.others}):
        is_folder = found[path].is_dir(follow_symlinks=False)
        inside = [each for each, _ in _entries(Path(found[path].path), None, prefix=f"{path}/")] if is_folder else []
        problems += [f"{each} was added." for each in inside or [path]]
    return problems


def _folders_of(files: Collection[str]) -> set[str]:
    return {str(parent) for path in files for parent in PurePosixPath(path).parents}


def _entries(
    folder: Path, entered: Collection[str] | None, names: Collection[str] | None = None, prefix: str = ""
) -> Iterator[tuple[str, "os.DirEntry[str]"]]:
    """What a folder holds, by path. A subfolder in `entered`, or any if that is None, gives its content instead."""
    if not os.access(folder, os.R_OK):  # a folder that cannot be listed may still be written to
        return
    for entry in sorted(os.scandir(folder), key=lambda each: each.name):
        path = prefix + as_utf8(entry.name)
        if names is not None and entry.name not in names:
            continue
        if entry.name == FOLDER_LOCK and entry.is_file(follow_symlinks=False) and not entry.stat().st_size:
            continue  # a run's lock holds nothing, and is no part of its result
        if entry.is_dir(follow_symlinks=False) and (entered is None or path in entered):
            yield from _entries(Path(entry.path), entered, prefix=f"{path}/")
        else:
            yield path, entry
