"""What a method is for, and what it needs of the settings. _audit/methods.py has the table of them."""

from collections.abc import Mapping
from dataclasses import dataclass

from .._errors import listing
from .._types import BackendName, Kind, Refresh, Solve


@dataclass(frozen=True)
class Method:
    name: str
    comp: str  # Comp's fitter, as MODULE:CLASS
    most_terms: Mapping[Refresh, int]  # under each setting of `refresh` that it works with
    kind: Kind | None = None  # None where no model is fitted
    solve: Solve = "comp"
    split: bool = False
    stepped: bool = False  # the paper's own mode: the one way of bootstrapping that the clear back end can try

    @property
    def ml(self) -> str:
        """ML's responder, as MODULE:CLASS."""
        if self.split:
            return "_split.server:SplitMl"
        return "_audit.bootstrapped_ml:SteppingMl" if self.stepped else "_audit.pooled_ml:PooledMl"

    def refusal(self, backend: BackendName, refresh: Refresh, terms: int = 0) -> str | None:
        """Why it cannot work with these settings, if it cannot."""
        can_bootstrap = backend == "openfhe" or (backend == "clear" and self.stepped)
        if refresh == "bootstrap" and not can_bootstrap:
            return f'The {backend} back end cannot bootstrap. Use "openfhe", or leave `backend` out.'
        if self.split and backend == "openfhe":
            return "[split] never refreshes, so it has no use for OpenFHE. Leave `backend` out."
        if refresh == "bootstrap" and refresh not in self.most_terms:
            return (
                'Only a logistic fit on a pooled table can bootstrap with solve = "comp". This one needs solve = "ml".'
            )
        if refresh not in self.most_terms:
            return (
                f'A {self.kind} fit with solve = "{self.solve}" takes more multiplications in a row than '
                f'refresh = "{refresh}" allows. Use {listing(self.most_terms)}.'
            )
        if terms > self.most_terms[refresh]:
            return (
                f'solve = "{self.solve}" with refresh = "{refresh}" takes at most {self.most_terms[refresh]} terms, '
                f'not {terms}. Use solve = "comp" with refresh = "interactive".'
            )
        return None
