"""Every message of the protocol. docs/architecture.md shows their order.

Comp's messages hold names, settings, counts, public keys and ciphertexts, never a number from its table.
"""

from functools import cached_property
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, model_validator

from .._algebra import layout
from .._ckks import parameters
from .._limits import MAX_ROWS, MAX_TERMS
from .._types import BackendName, Kind, Refresh, Solve

MAX_TERMS_AT_ML = 255
MAX_TERMS_BOOTSTRAPPED = 31

Column = Annotated[int, Field(ge=0, le=MAX_TERMS)]
Columns = Annotated[tuple[Column, ...], Field(min_length=1, max_length=MAX_TERMS + 1)]
Name = Annotated[str, Field(max_length=2000)]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)


class Batch(Message):
    """Ciphertexts. A long run of them is sent as several messages of one type."""

    parts: Annotated[tuple[bytes, ...], Field(min_length=1)]


def unsupported(backend: BackendName, kind: Kind, refresh: Refresh, solve: Solve, terms: int = 0) -> str | None:
    """Why these settings cannot work together, if they cannot."""
    if refresh == "none" and (kind, solve) != ("linear", "comp"):
        need = "Logistic regression" if kind == "logistic" else 'solve = "ml"'
        return f'{need} takes more multiplications in a row than refresh = "none" allows. Use "interactive".'
    if refresh == "bootstrap":
        if backend != "openfhe":
            return f'The {backend} back end cannot bootstrap. Use "openfhe", or leave `backend` out.'
        if solve != "ml":
            return 'refresh = "bootstrap" is for training with no refreshes from Comp, so it needs solve = "ml".'
        if terms > MAX_TERMS_BOOTSTRAPPED:
            return (
                f'refresh = "bootstrap" takes at most {MAX_TERMS_BOOTSTRAPPED} terms, not {terms}. Use "interactive".'
            )
    if solve == "ml" and terms > MAX_TERMS_AT_ML:
        return f'solve = "ml" takes at most {MAX_TERMS_AT_ML} terms, not {terms}. Use solve = "comp".'
    return None


class Job(Message):
    """Comp opens an audit. A linear job's last column is the target.

    A logistic job has no such column: its rows come multiplied by their label, −1 or +1.
    """

    backend: BackendName
    library: Name  # the back end's version
    kind: Kind
    refresh: Refresh
    solve: Solve
    rows: Annotated[int, Field(ge=1, le=MAX_ROWS)]
    names: Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_TERMS + 1)]
    sources: Columns  # equal for columns that are levels of one feature

    @model_validator(mode="after")
    def _consistent(self) -> "Job":
        if len(self.names) != len(self.sources):
            raise ValueError("each column needs a name and a source")
        if reason := unsupported(self.backend, self.kind, self.refresh, self.solve, len(self.names) - 1):
            raise ValueError(reason)
        return self

    @cached_property
    def parameters(self) -> parameters.Parameters:
        return parameters.derive(self.backend, self.refresh)

    @cached_property
    def layout(self) -> layout.Layout:
        return layout.cheapest(self.rows, len(self.names), self.parameters.slots, self.kind, self.solve)


class Ready(Message):
    """ML has taken the job, or one more piece of the upload."""


class KeyPiece(Message):
    """Part of a public evaluation key."""

    name: Name
    data: bytes
    last: bool


class Rows(Batch):
    """The next chunk of the table."""


class Round(Message):
    """The columns that ML may train on, and those of each sensitive feature."""

    permitted: Columns
    sensitive: Annotated[tuple[Columns, ...], Field(min_length=1, max_length=MAX_TERMS)]


class Selection(Message):
    """The permitted columns that ML chose."""

    columns: Columns


class Sums(Batch):
    """Encrypted sums over all rows."""


class Penalty(Batch):
    """The ridge penalty of each column, encrypted because it reveals the column's scale."""


class Point(Batch):
    """Logistic coefficients at which Comp wants the gradient. `wide` asks for the sigmoid's longer range."""

    wide: bool


class Curvature(Message):
    """Comp wants the Hessian at the last point."""


class Trained(Batch):
    """A model that ML has solved."""


class Continue(Message):
    """That model has not converged yet."""


class Fitted(Message):
    """Comp has what it needs of this model."""


class Exhausted(Batch):
    """Ciphertexts that ML needs refreshed."""


class Refreshed(Batch):
    """Fresh encryptions of the same values."""


class SplitJob(Message):
    """Comp opens work on split data. A Job follows once the rows are matched."""

    backend: BackendName
    library: Name
    rows: Annotated[int, Field(ge=1, le=MAX_ROWS)]
    audit: bool  # false when only scores are tested
    settings: bytes  # the part of the scenario that concerns ML's file, as JSON


class Ids(Batch):
    """The keys of Comp's complete rows, sorted."""


class Facts(Batch):
    """What ML says of its own file: a description, which keys it uses, or plain sums over its rows."""


class SensitiveColumn(Batch):
    """More rows of one of Comp's columns."""

    column: Column


class CrossProducts(Message):
    """Comp wants each of ML's columns times each of these of its own."""

    columns: Columns


class ScoreSums(Message):
    """Comp wants the parity sums for a score: ML's column of that name, or its model on those columns."""

    score: Name
    model: tuple[Column, ...]
    groups: tuple[Column, ...]
    linear: tuple[Column, ...]
    quadratic: tuple[Column, ...]


class Terminate(Message):
    """The audit is over. Comp gives no reason, since a reason could depend on a decrypted value."""


class Farewell(Message):
    """ML's answer to Terminate."""

    cpu_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    bootstraps: Annotated[int, Field(ge=0)] = 0


class Failure(Message):
    """ML cannot go on."""

    reason: Name
    bad_input: bool = False  # the fault is in ML's file


TYPES: dict[str, type[Message]] = {
    kind.__name__: kind for kind in (*Message.__subclasses__(), *Batch.__subclasses__()) if kind is not Batch
}
