"""The part of report.json that compares where a lender lends with where its peers do."""

from typing import Literal

from .base import Interval, Record

Counted = Literal["applications", "loans"]
COUNTED: tuple[Counted, ...] = ("applications", "loans")
Unjudged = Literal["few rows", "no peers", "no such tracts"]

# How figures, findings and the register name what is compared.
TRACTS, MAJORITY_MINORITY = "tracts", "majority-minority"


class Volume(Record):
    """Applications or loans, and how many of them are in majority-minority tracts."""

    total: int
    in_tracts: int
    share: float

    @classmethod
    def of(cls, in_tracts: float, total: float) -> "Volume":
        return cls(total=int(total), in_tracts=int(in_tracts), share=float(in_tracts / total))


class PeerComparison(Record):
    """The lender's applications, or its loans, against its peers'. Only `unjudged` says why a figure is absent."""

    unjudged: Unjudged | None = None
    lender: Volume | None = None
    peers: Volume | None = None
    each_peer: dict[str, Volume] = {}  # but for those that report.min_cell withholds
    ratio: Interval | None = None  # of the two shares
    p: float | None = None  # by Fisher's test or, across areas, by Mantel and Haenszel's
    shortfall: float | None = None  # in those tracts, at the peers' share
    spread_p: float | None = None  # that a lender lies so low, where the peers differ among themselves beyond chance


class Area(Record):
    area: str | None  # None for the judged areas together
    peer_count: int
    applications: PeerComparison
    loans: PeerComparison

    @property
    def comparisons(self) -> dict[Counted, PeerComparison]:
        return {"applications": self.applications, "loans": self.loans}

    def segment(self, column: str) -> str:
        """The area as a figure names it."""
        return column if self.area is None else f"{column}={self.area}"


class RedliningScreen(Record):
    lender: str
    areas: list[Area]  # in which the lender took applications, its largest first
    across: Area | None  # if several are judged
    left_out: dict[str, int]  # rows of all lenders, by reason

    @property
    def places(self) -> list[Area]:
        return [self.across, *self.areas] if self.across else self.areas
