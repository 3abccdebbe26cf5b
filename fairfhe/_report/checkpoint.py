"""checkpoint.json: the finished rounds of an audit under way. It holds no key and no ciphertext."""

import json
from pathlib import Path
from typing import Any

from .._comp.study import Plan
from .._errors import InputError, listing
from .._files import as_json, write_files
from .folder import CHECKPOINT

_FILES = {"sha256": "the data", "test_sha256": "the test data", "ml_sha256": "the data at ML"}


def _identity(study: Plan) -> dict[str, Any]:
    """What must not change. A file may move, as its hash stands for it."""
    settings = json.loads(study.scenario.model_dump_json(exclude={"data": {"path", "test_path"}, "split": {"ml_path"}}))
    flat = {f"{table}.{key}": value for table, keys in settings.items() for key, value in (keys or {}).items()}
    return flat | {_FILES[key]: digest for key, digest in study.digests.items()}


def save(folder: Path, study: Plan, rounds: list[dict[str, Any]]) -> None:
    content = {"format": 1, "identity": _identity(study), "rounds": rounds}
    write_files(folder, {CHECKPOINT: as_json(content)}, replace=True)


def load(folder: Path, study: Plan) -> list[dict[str, Any]]:
    path = folder / CHECKPOINT
    if not path.exists():
        return []
    try:
        saved, now = json.loads(path.read_text(encoding="utf-8")), _identity(study)
        changed = [key for key, value in saved["identity"].items() if now.get(key) != value]
        changed += [name for name in _FILES.values() if name in now and name not in saved["identity"]]
        rounds = [record | {"flagged": list(record["flagged"])} for record in saved["rounds"]]
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged. Start again with another --out.") from error
    if changed:
        raise InputError(
            f"Cannot resume: {listing(changed)} changed since {path} was saved. Undo that, or use another --out."
        )
    return rounds
