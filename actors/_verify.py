"""`fairfhe sign` and `fairfhe verify`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NoReturn

from fairfhe._errors import ChangedError, listing
from fairfhe._protocol.link import Wire
from fairfhe._report.manifest import Manifest
from fairfhe._report.signing import sign_result, verify_result
from fairfhe._wording import counted

from ._streams import say


def sign(folder: Path, key: Path) -> None:
    manifest = sign_result(folder, key)
    say(f"Signed {counted(len(manifest.files), 'file')} in {folder}. The signature is {manifest.signature}.")
    say(*_others(manifest))


def verify(folder: Path, signer: Path | None) -> Manifest:
    found = verify_result(folder, signer)
    if found.problems or (manifest := found.manifest) is None:
        _fail(folder, found.problems)
    say(*assurances(folder, manifest, signer))
    return manifest


def assurances(folder: Path, manifest: Manifest, signer: Path | None) -> Iterator[str]:
    """What is known of a result that verifies."""
    yield f"Nothing was changed, added or removed: {folder} has its {counted(len(manifest.files), 'file')}."
    yield from _others(manifest)
    if signer:
        yield f"It is signed by the key in {signer}."
    else:
        signed = "It is signed, but without --signer" if manifest.signer else "It is not signed, so"
        yield f"{signed} this shows accidents only. Whoever edits a result can write a new manifest."


def rerun(folder: Path, manifest: Manifest, moved: Sequence[Path], learner: str | None, trainer: str | None) -> None:
    from fairfhe._jobs.rerun import Rerun
    from fairfhe._trainer import Trainer

    from ._console import Display
    from ._launcher import local_ml
    from ._plugins import named_loader

    def start_ml(data: Path | None, test_data: Path | None) -> AbstractContextManager[Wire]:
        return local_ml(learner=learner, data=data, test_data=test_data, trainer=trainer)

    with Display() as display:
        again = Rerun(start_ml, moved, Trainer(named_loader(trainer)) if trainer else None, display)
        differences = again.differences(folder, manifest)
    if differences:
        _fail(folder, differences)
    say("The data is unchanged, and gives the same figures again.")


def _fail(folder: Path, problems: Sequence[str]) -> NoReturn:
    say(*problems, error=True)
    raise ChangedError(f"{folder} does not verify.")


def _others(manifest: Manifest) -> Iterator[str]:
    if manifest.others:
        yield f"These were in the folder before the result, and are not covered: {listing(manifest.others)}."
