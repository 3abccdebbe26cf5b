"""The loading of a saved repair."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from .._errors import InputError
from ._gaussian import GaussianRepair
from ._markov import MarkovRepair
from ._subsidy import CrossSubsidy

AnyRepair = MarkovRepair | GaussianRepair | CrossSubsidy


def load_repair(path: str | Path) -> AnyRepair:
    try:
        adapter: TypeAdapter[AnyRepair] = TypeAdapter(Annotated[AnyRepair, Field(discriminator="method")])
        return adapter.validate_json(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, ValidationError) as error:
        raise InputError(f"{path} cannot be read as a saved repair.") from error
