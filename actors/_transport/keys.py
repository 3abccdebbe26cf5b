"""CURVE key pairs, which authenticate the link. They have nothing to do with an audit's CKKS keys."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zmq import auth
from zmq.utils import z85

from fairfhe._errors import InputError


@dataclass(frozen=True)
class KeyPair:
    public: bytes
    secret: bytes = field(repr=False)


def create(stem: Path) -> tuple[str, str]:
    """Writes STEM.key, to hand to the other team, and STEM.key_secret."""
    for suffix in (".key", ".key_secret"):
        if (path := stem.with_name(stem.name + suffix)).exists():
            raise InputError(f"{path} exists already, and is left as it is.")
    usual = os.umask(0o077)
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
        return auth.create_certificates(stem.parent, stem.name)
    except OSError as error:
        raise InputError(f"{stem} cannot be written: {error.strerror}.") from error
    finally:
        os.umask(usual)


def _read(path: Path) -> tuple[bytes, bytes | None]:
    try:
        public, secret = auth.load_certificate(path)
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"{path} cannot be read as a key file from `fairfhe keys`.") from error
    if any(len(key) != 40 or set(key) - set(z85.Z85CHARS) for key in (public, secret or public)):
        raise InputError(f"{path} holds a damaged key.")
    return public, secret


def own_pair(path: Path | None) -> KeyPair | None:
    if path is None:
        return None
    public, secret = _read(path)
    if secret is None:
        raise InputError(f"{path} is a public key. --key takes your own .key_secret file.")
    if path.stat().st_mode & 0o077:
        raise InputError(f"Other users can read {path}. Run: chmod 600 {path}")
    return KeyPair(public, secret)


def public_keys(paths: Sequence[Path]) -> list[bytes]:
    """Reads public keys. A folder stands for its .key files."""
    return list(named_keys(paths))


def named_keys(paths: Sequence[Path]) -> dict[bytes, str]:
    """Reads public keys, each with the name of its file. Files that share a name are told apart by their paths."""
    files = [file for path in paths for file in (sorted(path.glob("*.key")) if path.is_dir() else [path])]
    by_key = {_read(file)[0]: file for file in files}
    stems = [file.stem for file in by_key.values()]
    return {key: file.stem if stems.count(file.stem) == 1 else str(file) for key, file in by_key.items()}
