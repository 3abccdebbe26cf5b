"""The draft of the usual programme for an HMDA file.

The draft of the denials' review gives what all reviews share. Each review then states only its own rows, outcome and
controls. On split data all of that comes from ML's file.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._errors import InputError, listing
from .._stats.labels import is_non_answer
from .._tables.columns import Levels
from .._tables.table import Table
from .._types import Bools
from . import hmda
from .draft import plan_draft
from .outcome import is_decision
from .plan import CandidateColumn, Doubt, DraftOptions, DraftPlan, labelled
from .reading import read_candidates

Settings = dict[str, Any]

_FEWEST_EVENTS = 50  # with fewer, no group's rate can be told from another's
_OWN_REGRESSION = 1_000  # the rows that a product or a purpose needs
_OWN_EVENTS = 200  # and those of the rarer outcome: about ten for each term
_BLANK_GAP = 0.05  # between the shares of blank cells in the withdrawn files and in the others
_PRICES = ("rate_spread", "interest_rate")  # the spread comes first, since it allows for the day's market
_LEAST_PRICED = 0.9  # of the loans. A review that loses more cannot pass
_MANY_UNKNOWN = 0.25
_SEGMENTS = {"loan_type": "product", "loan_purpose": "purpose"}
# The filing guide has these reported as not applicable where no credit decision was made.
_DECIDED_ONLY = re.compile("(combined_)?loan_to_value_ratio|debt_to_income_ratio|property_value|.*credit_score")
_REASONS = {
    "1": "debt-to-income ratio",
    "2": "employment history",
    "3": "credit history",
    "4": "collateral",
    "5": "insufficient cash",
    "6": "unverifiable information",
    "7": "an incomplete application",
    "8": "lack of mortgage insurance",
    "9": "another reason",
}


def plan_programme(table: Table, path: str, options: DraftOptions) -> tuple[DraftPlan, list[Settings]]:
    """The programme for a pooled table."""
    return plan_reviews(table, options, partial(plan_draft, table, path))


def plan_reviews(
    table: Table, options: DraftOptions, plan_one: Callable[[DraftOptions], DraftPlan]
) -> tuple[DraftPlan, list[Settings]]:
    """The plan that all reviews share, and each review's own settings. `options.score` names the decision."""
    if not hmda.is_lenders_part(table.names):
        raise InputError(
            f"{table.origin} does not have the fields of an HMDA file, and --programme drafts for no other. "
            "Draft each review with --score, and list them under `[[reviews]]` in one file."
        )
    plan = plan_one(replace(options, score=options.score or _decision_column(table)))
    if not plan.review or plan.review.kind != "decision":
        raise InputError(f"With --programme, --score names the decision, and {plan.outcome.name!r} is none.")
    draft = _Programme(plan, table)
    redlining = [] if plan.split else list(draft.redlining())
    prices = replace(options, positive=(), favourable=None)
    price = draft.price_column()
    reviews = [
        *draft.denials(),
        *draft.withdrawals(),
        *draft.reasons(),
        *(draft.prices(plan_one(replace(prices, score=price))) if price else ()),
        *draft.steering(),
        *redlining,
    ]
    draft.describe()
    return plan, reviews


def _decision_column(table: Table) -> str:
    names = [name for name in table.names if hmda.is_action(name)]
    names = names or [column.name for column in read_candidates(table) if is_decision(column)]
    if not names:
        raise InputError(f"{table.origin} has no `action_taken`. Name the column of decisions with --score.")
    return names[0]


@dataclass
class _Programme:
    """The reviews that one file allows. Each method yields none if the file lacks their columns or their rows."""

    plan: DraftPlan
    table: Table

    def __post_init__(self) -> None:
        assert self.plan.review is not None
        self.shared, self.action = self.plan.review, self.plan.outcome.name
        self.columns = {hmda.field_of(name): name for name in self.table.names}
        self.merges = {column.name: column.merge for column in self.plan.others} | self.shared.labels
        self.lender: dict[str, list[str]] = {}  # the filter on a file of several lenders
        self.decided = {self.action: [*self.plan.outcome.positive, *self.plan.outcome.negative]}

    def denials(self) -> Iterator[Settings]:
        outcome = self.plan.outcome
        sides = {"approved": self._named(self.action, outcome.positive)}
        sides["denied"] = self._named(self.action, outcome.negative)
        review = self._review("Denials", {"score": self.action, **sides}, self.shared.only)
        yield from self._with_segments(review, self._rows(self.decided), self._rows({self.action: outcome.negative}))

    def withdrawals(self) -> Iterator[Settings]:
        labels = list(filter(hmda.is_withdrawn, self.table.levels(self.action).levels))
        rows, withdrawn = self._rows(self.shared.only), self._rows({self.action: labels})
        if withdrawn.sum() < _FEWEST_EVENTS:
            self._omit("withdrawals", f"{_FEWEST_EVENTS} withdrawn or incomplete files")
            return
        late = [column.name for column in self.plan.features if self._gives_away(column, withdrawn, rows & ~withdrawn)]
        if late:
            self.plan.caution(
                Doubt.CONTROLS,
                f"The review of withdrawals does without {listing(late, 20)}. Those are left blank where no "
                "decision was made, so they would give a withdrawal away.",
            )
        events = {"withdrawn or closed as incomplete": self._named(self.action, labels)}
        review = self._review("Withdrawals", {"score": self.action, "events": events}, self.shared.only, late)
        yield from self._with_segments(review, rows, withdrawn)

    def reasons(self) -> Iterator[Settings]:
        names = [name for field, name in self.columns.items() if re.fullmatch(r"denial_reason(_\d)?", field)]
        rows = self._rows(self.decided)
        events = {
            f"denied for {reason}": [code]
            for code, reason in _REASONS.items()
            if (rows & np.any([self._rows({name: [code]}) for name in names], axis=0)).sum() >= _FEWEST_EVENTS
        }
        if not events:
            self._omit("reasons for denial", f"a reason that is given {_FEWEST_EVENTS} times")
            return
        self.plan.caution(
            Doubt.RESULT,
            f"A reason for denial is counted among all decided applications, if {_FEWEST_EVENTS} or more give it.",
        )
        yield self._review("Reasons for denial", {"score": names, "events": events}, self.decided)

    def price_column(self) -> str | None:
        """The first price that nearly all loans have or, failing that, the one that most have."""
        loans = self._rows({self.action: self._originated()})
        priced = {
            name: int((loans & self.table.levels(name, ["NA", "Exempt", "1111"]).present).sum())
            for field in _PRICES
            if (name := self.columns.get(field))
        }
        best = max(priced, key=lambda name: min(priced[name], _LEAST_PRICED * loans.sum()), default=None)
        if best is None or priced[best] < _FEWEST_EVENTS:
            self._omit("prices", f"{_FEWEST_EVENTS} loans with a rate or a spread")
            return None
        return best

    def prices(self, priced: DraftPlan) -> Iterator[Settings]:
        """`priced` is the draft of a review of the price alone."""
        assert priced.review is not None and priced.review.pricing is not None
        price, pricing = priced.outcome, priced.review.pricing
        kept = [column.name for column in priced.features]
        unfit = [column.name for column in self.plan.features if column.name not in kept]
        only = priced.review.only | self._with_a_spread(price.name)
        review = self._review("Prices", {"score": price.name}, only, [*unfit, *only])
        review.setdefault("parity", {})["favourable"] = "low"
        review["pricing"] = {key: value for key, value in asdict(pricing).items() if value is not None}
        used = (pricing.amount, pricing.months, pricing.rate)
        codes = {price.name: price.missing} | {c.name: c.codes for c in priced.others if c.name in used}
        if any(codes.values()):
            review["data"]["codes"] = {name: values for name, values in codes.items() if values}
        self.shared.caveats += [caveat for caveat in priced.review.caveats if caveat not in self.shared.caveats]
        for doubt in (Doubt.RESULT, Doubt.SIZES):
            new = [line for line in priced.doubts[doubt] if line not in self.plan.doubts[doubt]]
            self.plan.caution(doubt, *(f"For prices: {line}" for line in new))
        if len(only) > len(priced.review.only):
            self.plan.caution(
                Doubt.RESULT,
                "For prices: loans for a business purpose have no rate spread, so `data.only` omits them, and they "
                "do not count as lost.",
            )
        yield from self._with_segments(review, self._rows(only))

    def _with_a_spread(self, price: str) -> dict[str, list[str]]:
        """A filter against loans for a business purpose, of which the filing guide asks no rate spread."""
        name = self.columns.get("business_or_commercial_purpose")
        if name is None or hmda.field_of(price) != "rate_spread":
            return {}
        purposes = self.table.levels(name)
        others = [code for code in purposes.levels if code != "1"]
        is_needed = purposes.present.all() and 0 < len(others) < len(purposes.levels)
        # A code that shares its label with another cannot be filtered alone.
        return {name: others} if is_needed and self._named(name, ["1"])[0] not in self._named(name, others) else {}

    def describe(self) -> None:
        """Says on the cover which filing is examined, and whether many applicants are in no known group."""
        for key, field, words in (("model", "lei", "HMDA filing of {}"), ("period", "activity_year", "{}")):
            if name := self.columns.get(field):
                values = self.table.levels(name).take(self._rows({})).levels
                self.shared.cover |= {key: words.format(values[0])} if len(values) == 1 else {}
        for feature in self.plan.sensitive:  # ML's part of split data has none
            if isinstance(feature.column, Levels):
                known = sum(rows for group, rows in feature.level_counts().items() if not is_non_answer(group))
                if (unknown := 1 - known / self.plan.rows) > _MANY_UNKNOWN and not self.lender:
                    self.shared.caveats.append(
                        f"In {unknown:.0%} of the decided applications, {feature.name} is not known, so its groups "
                        "may not stand for all applicants."
                    )

    def steering(self) -> Iterator[Settings]:
        name = self.columns.get("loan_type", "")
        only = {self.action: self._originated(), name: ["1", "2"]}
        if not name or min(self._rows(only | {name: [code]}).sum() for code in only[name]) < _FEWEST_EVENTS:
            self._omit("steering", f"{_FEWEST_EVENTS} FHA loans and as many conventional ones")
            return
        self.plan.caution(
            Doubt.RESULT,
            "Steering is taken to be an FHA loan in place of a conventional one. The file does not show who asked "
            "for it, or who could have had the other.",
        )
        events = {"placed in an FHA loan": self._named(name, ["2"])}
        yield self._review("Steering", {"score": name, "events": events}, only, [name])

    def redlining(self) -> Iterator[Settings]:
        """Also narrows the other reviews to the screened lender, so it is drafted before them."""
        lender, share = self.columns.get("lei"), self.columns.get("tract_minority_population_percent")
        area = self.columns.get("derived_msa_md") or self.columns.get("msa_md")
        if not (lender and share and area) or min(len(self.table.levels(n).levels) for n in (lender, share)) < 2:
            self._omit("redlining", "several lenders' applications, with their tracts and areas")
            return
        lenders = self.table.levels(lender)
        largest = lenders.levels[np.bincount(lenders.codes[lenders.present]).argmax()]
        self.lender = {lender: [largest]}
        self.shared.explain = [name for name in self.shared.explain if name != lender]
        self.shared.cluster = None if self.shared.cluster == lender else self.shared.cluster
        self.plan.caution(
            Doubt.RESULT,
            f"The file has {len(lenders.levels):,} lenders. The programme examines the largest, {largest!r}. "
            "Put your own in its place throughout.",
        )
        screen = {"lender": {"column": lender, "is": largest}, "minority_share": share, "area": area}
        foreign = list(filter(hmda.is_no_application, self.table.levels(self.action).levels))
        labels = {
            "loans": self._named(self.action, self._originated()),
            "not_applications": self._named(self.action, foreign),
        }
        yield {"name": "Redlining", "redlining": {**screen, "action": self.action, **labels}}

    def _omit(self, subject: str, needs: str) -> None:
        self.plan.caution(Doubt.RESULT, f"There is no review of {subject}, which needs {needs}.")

    def _review(self, name: str, review: Settings, only: dict[str, list[str]], without: Sequence[str] = ()) -> Settings:
        """A review of the rows that `only` keeps, with the shared features and controls but for those `without`."""
        kept = {column: self._named(column, labels) for column, labels in (only | self.lender).items()}
        settings: Settings = {"name": name, "review": review, "data": {"only": kept} if kept else {}}
        if without:
            settings["data"]["features"] = [c.name for c in self.plan.features if c.name not in without]
            settings["parity"] = {"given": [c.name for c in self.shared.given if c.name not in without]}
        return settings

    def _with_segments(self, review: Settings, rows: Bools, event: Bools | None = None) -> Iterator[Settings]:
        """The review, and the same for each product, or else each purpose, if two have the rows for a regression."""
        yield review
        for field, word in _SEGMENTS.items():
            if (name := self.columns.get(field)) is None:
                continue
            column = self.table.levels(name).merged(self.merges.get(name, {}))
            large = [level for level in column.levels if _has_own_regression(rows & column.among([level]), event)]
            if len(large) < 2:
                continue
            data, parity = review["data"], review.get("parity", {})
            features = data.get("features", [c.name for c in self.plan.features])
            given = parity.get("given", [c.name for c in self.shared.given])
            only = data.get("only", {}) | {name: large}
            yield {
                **review,
                "name": f"{review['name']} by {word}",
                "each": name,
                "data": data | {"features": [each for each in features if each != name], "only": only},
                "parity": parity | {"given": [each for each in given if each != name]},
            }
            return

    def _gives_away(self, candidate: CandidateColumn, withdrawn: Bools, others: Bools) -> bool:
        """Whether a column is filled in only for a decision, by the filing guide or by its blank cells."""
        if _DECIDED_ONLY.fullmatch(hmda.field_of(candidate.name)):
            return True
        column = self.table.column(candidate.name, candidate.codes, categorical=isinstance(candidate.column, Levels))
        blank = ~column.present
        if isinstance(column, Levels):
            blank |= column.among(filter(is_non_answer, column.levels))
        return bool(blank[withdrawn].mean() - blank[others].mean() > _BLANK_GAP)

    def _originated(self) -> list[str]:
        actions = self.table.levels(self.action).levels
        return list(filter(hmda.is_originated, actions)) if hmda.is_action(self.action) else self.plan.outcome.positive

    def _rows(self, only: dict[str, list[str]]) -> Bools:
        rows = np.ones(self.table.rows, bool)
        for name, labels in (only | self.lender).items():
            rows &= self.table.levels(name).among(labels)
        return rows

    def _named(self, column: str, codes: Sequence[str]) -> list[str]:
        return labelled(codes, self.merges.get(column, {}))


def _has_own_regression(rows: Bools, event: Bools | None) -> bool:
    rarer = rows.sum() if event is None else min((rows & event).sum(), (rows & ~event).sum())
    return bool(rows.sum() >= _OWN_REGRESSION and rarer >= _OWN_EVENTS)
