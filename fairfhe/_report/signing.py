"""Ed25519 keys, and the signature on a result's manifest. The keys are PEM files, and the signature is its 64 bytes."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from .._errors import ChangedError, InputError
from .._files import write_files
from .manifest import Manifest, changes, read_manifest

_UNREADABLE = (OSError, ValueError, TypeError, UnsupportedAlgorithm)


@dataclass(frozen=True)
class Verification:
    """What a result's files showed. With no `problems`, it is as it was written or signed."""

    manifest: Manifest | None  # None if it cannot be read
    problems: list[str]  # each names a file


def create_signing_keys(stem: Path) -> tuple[Path, Path]:
    """Writes STEM.signing, for whoever verifies, and STEM.signing_secret. Neither replaces a file."""
    if stem.name in ("", ".."):
        raise InputError(f"{stem} is a folder. Give the keys a name, such as {stem / 'compliance'}.")
    key = Ed25519PrivateKey.generate()
    public, secret = (stem.with_name(stem.name + suffix) for suffix in (".signing", ".signing_secret"))
    files = {
        secret.name: key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
        public.name: key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo),
    }
    write_files(stem.parent, files)
    return public, secret


def sign_result(folder: Path, key_file: Path) -> Manifest:
    """Signs an unchanged result, in place of any earlier signature.

    The manifest takes the signer's public key, so that it shows if the signature is removed.
    """
    key = _secret_key(key_file)
    found = verify_result(folder)
    if found.problems or (earlier := found.manifest) is None:
        raise ChangedError(" ".join([f"{folder} does not verify, so it was not signed.", *found.problems]))
    if programme := enclosing_result(folder, earlier):
        raise InputError(
            f"{folder} is part of {programme}, which a signature here would change. "
            f"Sign {programme}, which covers it, or sign a copy of this folder elsewhere."
        )
    if earlier.signature in earlier.others:
        raise InputError(f"{folder / earlier.signature} exists already, and is left as it is.")
    manifest = earlier.model_copy(update={"signer": key.public_key().public_bytes_raw().hex()})
    content = manifest.as_bytes()
    write_files(folder, {manifest.signature: key.sign(content), manifest.name: content}, replace=True)
    return manifest


def verify_result(folder: Path, signer_file: Path | None = None) -> Verification:
    """Without a signer this shows accidents only, since whoever edits a result can write a new manifest."""
    signer = _public_key(signer_file).public_bytes_raw().hex() if signer_file else None
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the folder that holds the result.")
    try:
        manifest = read_manifest(folder)
    except ChangedError as error:
        return Verification(None, [str(error)])
    problems = changes(folder, manifest)
    if not _signature_holds(folder, manifest):
        problems.append(f"{manifest.signature} is not the signature of {manifest.name}. One of them was changed.")
    if signer and manifest.signer is None:
        programme = enclosing_result(folder, manifest)
        problems.append(
            f"{manifest.name} is not signed." + (f" Verify {programme}, which covers it." * bool(programme))
        )
    elif signer and manifest.signer != signer:
        problems.append(f"{manifest.name} is signed by another key than {signer_file}.")
    return Verification(manifest, problems)


def enclosing_result(folder: Path, manifest: Manifest) -> Path | None:
    """The programme whose manifest covers this result, if there is one."""
    own = folder.resolve() / manifest.name
    for parent in own.parent.parents:
        with suppress(ChangedError, OSError):
            if own.relative_to(parent).as_posix() in read_manifest(parent).files:
                return parent
    return None


def _signature_holds(folder: Path, manifest: Manifest) -> bool:
    """A signature that is missing, or is no plain file, is among the folder's changes already."""
    path = folder / manifest.signature
    if manifest.signer is None or path.is_symlink() or not path.is_file():
        return True
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(manifest.signer)).verify(
            path.read_bytes(), manifest.as_bytes()
        )
    except InvalidSignature:
        return False
    return True


def _secret_key(path: Path) -> Ed25519PrivateKey:
    with suppress(*_UNREADABLE):
        if isinstance(key := serialization.load_pem_private_key(path.read_bytes(), None), Ed25519PrivateKey):
            return key
    raise InputError(f"{path} cannot be read as a .signing_secret file from `fairfhe keys NAME --signing`.")


def _public_key(path: Path) -> Ed25519PublicKey:
    with suppress(*_UNREADABLE):
        if isinstance(key := serialization.load_pem_public_key(path.read_bytes()), Ed25519PublicKey):
            return key
    raise InputError(f"{path} cannot be read as a .signing file from `fairfhe keys NAME --signing`.")
