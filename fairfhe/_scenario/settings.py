"""A scenario: its tables of settings, and the rules that join them.

Users may write a column's name in any case and spacing. A valid scenario has one spelling for each column, so its
settings are compared as plain strings. Only a name that comes from a table's header still needs `match_key`.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from importlib.util import find_spec
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from .._errors import suggestion
from .._limits import MIN_CELL
from .._tables.columns import match_key
from .._types import BackendName, Correction, Kind, Refresh, Solve
from .data import Bisg, Data, Fraction, SettingsTable, Text, Texts, as_list, as_text, refuse_both
from .policy import PairConclusion, PolicySettings
from .redlining import Redlining
from .review import Overrides
from .review import Review as Review

# Every setting that names columns. A column keeps its first spelling here, so the roles that a report shows come first.
_NAMING_COLUMNS = (
    ("data", ("sensitive", "target", "features", "shares", "crossed", "bisg", "weights", "id")),
    ("review", ("score", "any_of", "reads")),
    ("overrides", ("score",)),
    ("split", ("key", "scores", "known")),
    ("search", ("scores",)),
    ("parity", ("given", "absorb", "explain", "cluster", "cuts", "reference")),
    ("segments", ("by", "period")),
    ("pricing", ("amount", "months", "rate")),
    ("files", ("id", "exact", "show", "within")),
    ("data", ("only", "range", "categorical", "dates", "codes", "bins", "baseline", "merge", "groups")),
    ("audit", ("recode",)),
)


class Split(SettingsTable):
    key: Text
    ml_path: Text | None = None
    ml_test_path: Text | None = None
    match: Literal["plain", "private"] = "plain"
    scores: Texts = []
    known: Text | None = None  # Comp's column of the reviewed results that it knows already


class ModelSettings(SettingsTable):
    kind: Kind = "linear"
    intercept: bool = True
    target_coding: Literal["0/1", "-1/+1"] = "0/1"
    ridge: Annotated[float, Field(ge=0)] = 0.0

    @model_validator(mode="after")
    def _fits_the_kind(self) -> "ModelSettings":
        if self.kind == "linear" and self.ridge:
            raise ValueError('`ridge` needs kind = "logistic".')
        if self.kind == "logistic" and self.target_coding != "0/1":
            raise ValueError('`target_coding` needs kind = "linear". Set it to "0/1".')
        return self


class Audit(SettingsTable):
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.05
    correction: Correction = "none"
    remove: Literal["wald", "all"] = "wald"
    on_flag: Literal["drop-term", "drop-column"] = "drop-term"
    recode: dict[str, dict[str, Texts]] = {}
    keep: dict[str, Annotated[str, Field(pattern=r"\S"), BeforeValidator(as_text)]] = {}  # a term or column, and why

    def justifications(self, terms: Iterable[str]) -> dict[str, str]:
        """The reasons in `keep`, by term.

        Only the terms show which `=` ends the name in `--set audit.keep.job=nurse=Policy 7`.
        """
        known = set(map(match_key, terms))
        kept = {}
        for name, reason in self.keep.items():
            whole = f"{name}={reason}"
            signs = [position for position, character in enumerate(whole) if character == "=" and position > len(name)]
            after_terms = [sign for sign in signs if match_key(whole[:sign]) in known and whole[sign + 1 :].strip()]
            end = max(after_terms, default=len(name))
            kept[whole[:end]] = whole[end + 1 :]
        return kept


class Crypto(SettingsTable):
    backend: BackendName
    refresh: Refresh = "interactive"
    solve: Solve = "comp"

    @model_validator(mode="before")
    @classmethod
    def _defaults(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        given = {key: value for key, value in given.items() if value is not None}
        if given.get("refresh") == "bootstrap":
            return {"backend": "openfhe", "solve": "ml", **given}
        return {"backend": "pyfhel" if find_spec("Pyfhel") else "tenseal", **given}


class Parity(SettingsTable):
    given: Texts = []
    absorb: Texts = []  # fixed effects
    explain: Texts = []  # the lender's own choices, which are not held equal. The report shows their part in a gap
    form: Literal["flexible", "linear"] = "flexible"  # of the controls
    errors: Literal["classical", "robust"] = "robust"  # of an adjusted gap
    cluster: Text | None = None
    favourable: Literal["high", "low"] = "high"
    cut_off: float | None = None
    approval_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    cuts: dict[str, float] = {}
    reference: dict[str, Text] = {}
    age_at: Text | None = None  # the date, or the column of dates, at which a birth date becomes an age
    seed: Annotated[int, Field(ge=0)] = 0

    @field_validator("age_at", mode="before")
    @classmethod
    def _date_as_text(cls, given: object) -> object:
        return given.strftime("%Y-%m-%d") if isinstance(given, date) else given

    @model_validator(mode="after")
    def _one_cut_off(self) -> "Parity":
        if self.cut_off is not None and self.approval_rate is not None:
            raise ValueError("`approval_rate` stands instead of `cut_off`. Set one of them.")
        refuse_both(self.explain, self.held_equal, "both held equal and in `explain`")
        return self

    @property
    def held_equal(self) -> list[str]:
        return list(dict.fromkeys([*self.given, *self.absorb]))


class Pricing(SettingsTable):
    """Says that the reviewed score is a price: an interest rate, a mark-up on one, or an amount such as a fee."""

    unit: Literal["percent", "bp", "amount"] = "percent"
    amount: Text | None = None
    months: Annotated[int, Field(gt=0, strict=True)] | Text | None = None  # a column, or the term of every loan
    rate: Text | None = None  # in percent; by default the score
    fractions: bool | None = None  # whether 0.065 means 6.5 %. It must be stated where the values leave a doubt

    @field_validator("months", mode="before")
    @classmethod
    def _digits_are_a_term(cls, given: object) -> object:
        return int(given) if isinstance(given, str) and given.isdecimal() and int(given) else given

    @model_validator(mode="after")
    def _whole_loans(self) -> "Pricing":
        if (self.amount is None) != (self.months is None):
            raise ValueError("harm needs both `amount` and `months`.")
        if self.unit == "amount" and self.amount:
            raise ValueError('harm comes from the terms of a loan only for a rate, so unit = "amount" takes none.')
        if self.unit != "percent" and self.fractions:
            raise ValueError('`fractions` turns 0.065 into 6.5 %, so it needs unit = "percent".')
        if self.rate and not self.amount:
            raise ValueError("`rate` is for harm, which needs `amount` and `months` too.")
        return self

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.amount, self.months, self.rate) if isinstance(name, str)]


class Segments(SettingsTable):
    by: Texts = []
    period: Text | None = None
    cut_offs: Annotated[list[float], BeforeValidator(as_list), Field(max_length=50)] | None = None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.by, self.period])))

    def without(self, names: Sequence[str]) -> "Segments":
        by = [name for name in self.by if name not in names]
        return self.model_copy(update={"by": by, "period": None if self.period in names else self.period})


class FileReview(SettingsTable):
    id: Text | None = None  # with none, a file is known by its row's number
    exact: Texts = []
    within: dict[str, Annotated[float, Field(ge=0)]] = {}  # the most by which a pair may differ
    show: Texts = []  # further columns
    pairs: Annotated[int, Field(ge=1, le=10_000)] = 50  # for each group
    conclusions: list[PairConclusion] = Field(default=[], exclude=True)  # they name people, so no report has them


class SearchSettings(SettingsTable):
    methods: Annotated[list[Literal["drop", "reweight", "retrain", "correct"]], BeforeValidator(as_list)] = ["drop"]
    scores: Texts = []  # challengers
    max_auc_loss: Annotated[float, Field(ge=0, lt=0.5)] = 0.01
    min_gain: Fraction = 0.03  # the rise in the ratio that would matter
    seconds: Annotated[float, Field(gt=0)] = 600  # after which no further challenger is retrained

    @model_validator(mode="after")
    def _has_work(self) -> "SearchSettings":
        if not (self.methods or self.scores):
            raise ValueError("there is nothing to try. Set `methods` or `scores`.")
        return self


class Cover(SettingsTable):
    model: Text | None = None
    owner: Text | None = None
    period: Text | None = None
    caveats: Texts = []  # for the cover
    min_cell: Annotated[int, Field(ge=1)] = MIN_CELL


class Scenario(SettingsTable):
    data: Data
    split: Split | None = None
    model: ModelSettings = ModelSettings()
    audit: Audit = Audit()
    parity: Parity = Parity()
    policy: PolicySettings = PolicySettings()
    review: Review | None = None
    overrides: Overrides | None = None
    redlining: Redlining | None = None
    segments: Segments | None = None
    pricing: Pricing | None = None
    files: FileReview | None = None
    search: SearchSettings | None = None
    report: Cover = Cover()
    crypto: Crypto = Field(default_factory=lambda: Crypto.model_validate({}))

    @model_validator(mode="before")
    @classmethod
    def _low_prices_are_favourable(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or given.get("pricing") is None:
            return given
        if not isinstance(parity := given.get("parity") or {}, Mapping):
            return given
        return {**given, "parity": {**parity, "favourable": parity.get("favourable") or "low"}}

    @field_validator("policy")
    @classmethod
    def _accepts_for_these_rows(cls, policy: PolicySettings, info: ValidationInfo) -> PolicySettings:
        """The reviews that `each` stands for share one register, and each takes the entries for its own level."""
        data: Data | None = info.data.get("data")
        own = [entry for entry in policy.accepted if data is None or entry.holds_under(data.only)]
        return policy if own == policy.accepted else policy.model_copy(update={"accepted": own})

    @model_validator(mode="after")
    def _one_spelling_each(self) -> "Scenario":
        """It stands before the other rules, which rely on it."""
        if not (self.data.sensitive or self.redlining):
            raise ValueError("data.sensitive: this key is required.")
        scenario, spellings = self, dict[str, str]()
        for name, keys in _NAMING_COLUMNS:
            if table := getattr(scenario, name):
                respelt = {key: _respelt(key, getattr(table, key), spellings) for key in keys}
                if changed := {key: value for key, value in respelt.items() if value != getattr(table, key)}:
                    scenario = scenario.model_copy(update={name: table.model_copy(update=changed)})
        scenario.data.require_fitting_roles()
        return scenario

    @model_validator(mode="after")
    def _screens_alone(self) -> "Scenario":
        if self.redlining and (self.split or self.review):
            raise ValueError("[redlining] reads one public table of all lenders, so it takes no [split] or [review].")
        return self

    @model_validator(mode="after")
    def _fits_events(self) -> "Scenario":
        review, parity = self.review, self.parity
        if review and review.events:
            if parity.cut_off is not None or parity.approval_rate or parity.favourable == "low" or self.search:
                raise ValueError('review.events takes no cut_off, approval_rate, favourable = "low" or [search].')
            if review.any_of and self.split and self.split.known:
                raise ValueError("split.known checks one column, so review.score cannot be a list.")
            _require_apart(parity.held_equal, review.columns, "is part of the event, so it cannot be held equal")
        if self.overrides:
            if review is None or review.events or self.pricing or parity.cut_off is not None or parity.approval_rate:
                raise ValueError("[overrides] needs review.score to name a decision, with no cut-off of its own.")
            roles = [*review.columns, *self.data.protected_columns]
            _require_apart([self.overrides.score], roles, "is sensitive or reviewed, so it cannot be overrides.score")
            if (within := self.data.range.get(self.overrides.score)) and within.is_of_dates:
                raise ValueError("overrides.score is a number, so data.range cannot hold it to dates.")
        return self

    @model_validator(mode="after")
    def _fits_a_price(self) -> "Scenario":
        if self.pricing is None:
            return self
        if self.review is None or self.review.has_labels:
            raise ValueError("[pricing] needs review.score to name a column of prices.")
        if self.parity.favourable == "high":
            raise ValueError('A high price is bad for the borrower, so [pricing] takes no favourable = "high".')
        if self.parity.cut_off is not None or self.parity.approval_rate or self.search:
            raise ValueError("[pricing] approves nobody, so it takes no cut_off, approval_rate or [search].")
        return self

    @model_validator(mode="after")
    def _segments_divide_the_rows(self) -> "Scenario":
        if set(self.reviewed_columns) & set(self.segment_columns):
            raise ValueError("[segments] cannot divide the rows by the reviewed score. Use segments.cut_offs.")
        if self.pricing and self.segments and self.segments.cut_offs:
            raise ValueError("[pricing] approves nobody, so it takes no segments.cut_offs.")
        return self

    @model_validator(mode="after")
    def _one_role_each(self) -> "Scenario":
        data, settings, features = self.data, self.parity, self.data.features or []
        _require_apart(
            [*settings.absorb, *settings.explain, settings.cluster],
            [*data.protected_columns, *self.reviewed_columns],
            "is sensitive or reviewed, so it cannot be absorbed or a cluster, nor explain",
        )
        if not (data.target or self.review or self.redlining):
            raise ValueError("data.target: this key is required.")
        roles = [*data.sensitive, *features]
        _require_apart(self.reviewed_columns, roles, "is the reviewed score, and so can have no other role")
        if self.review and self.review.approved and (settings.favourable == "low" or settings.approval_rate):
            raise ValueError(
                'review.approved says who is approved, so it takes no approval_rate or favourable = "low".'
            )
        if self.review and (data.holdout or data.test_path):
            raise ValueError("[review] trains nothing, so it takes no `holdout` or `test_path`.")
        refuse_both(data.share_columns, features, "both shares and `features`")
        roles = [data.target, *roles, *([self.split.key] if self.split else [])]
        _require_apart([data.weights], roles, "is the weights, and so can have no other role")
        for name, count in Counter(roles).items():
            if count > 1:
                keys = "`target`, `sensitive`, `split.key`" if self.split else "`target`, `sensitive`"
                raise ValueError(f"Column {match_key(name)!r} is named twice among {keys} and `features`.")
        grouped = [name for name in (*settings.cuts, *data.shares) if name not in data.parts]
        for name in (*grouped, *settings.reference):
            if name not in data.sensitive:
                hint = suggestion(name, data.sensitive)
                raise ValueError(f"The settings name {name!r}, which is not a sensitive feature.{hint}")
        return self

    @model_validator(mode="after")
    def _parts_and_names_have_no_other_role(self) -> "Scenario":
        data = self.data
        roles = [data.target, data.weights or "", *(data.features or []), *self.challengers, *self.further_scores]
        roles += [*self.reviewed_columns, self.split.key if self.split else ""]
        _require_apart(data.parts, roles, "is in data.crossed, so it is sensitive and can have no other role")
        roles += [
            *data.sensitive,
            *data.parts,
            *data.share_columns,
            *data.place_columns,
            *data.filtered_columns,
            *data.merge,
        ]
        roles += [*self.parity.held_equal, *self.segment_columns]
        _require_apart(data.name_columns, roles, "holds people's names, so it can have no role but in data.bisg")
        return self

    @model_validator(mode="after")
    def _can_spot_check(self) -> "Scenario":
        if self.split is None or self.split.known is None:
            return self
        if self.review is None:
            raise ValueError("split.known checks results that exist already, so it needs [review].")
        data, known = self.data, self.split.known
        roles = [
            *data.protected_columns,
            *data.place_columns,
            *data.filtered_columns,
            *self.segment_columns,
            self.split.key,
        ]
        _require_apart([known], roles, "is split.known, so it cannot be sensitive, a filter, a segment or the key")
        return self

    @model_validator(mode="after")
    def _can_review_files(self) -> "Scenario":
        if self.files is None:
            return self
        if self.split:
            raise ValueError(
                "[files] needs a pooled table. A pair shows a person's group beside their controls and result, "
                "and on split data neither side may see both."
            )
        if self.review is None:
            raise ValueError("[files] compares decisions or prices that exist already, so it needs [review].")
        if not self.parity.held_equal:
            raise ValueError("[files] matches files on their controls, so it needs parity.given or parity.absorb.")
        data = self.data
        compared = [*self.reviewed_columns, *data.protected_columns]
        _require_apart(self.files.exact, compared, "is sensitive or reviewed, so a pair cannot be equal on it")
        roles = [
            *compared,
            data.target,
            *(data.features or []),
            *data.filtered_columns,
            *data.merge,
            *self.parity.held_equal,
        ]
        _require_apart([self.files.id], [*roles, *self.files.exact], "is files.id, and so can have no other role")
        return self

    @model_validator(mode="after")
    def _can_search(self) -> "Scenario":
        if self.search is None:
            return self
        data = self.data
        if not data.target:
            raise ValueError("[search] compares models by their AUC, so it needs data.target.")
        if self.split and "reweight" in self.search.methods:
            raise ValueError('search.methods: "reweight" trains on the groups, so it needs a pooled table.')
        if "correct" in self.search.methods and (self.review is None or self.review.approved):
            raise ValueError('search.methods: "correct" adds points to a score, so it needs a review of one.')
        roles = [data.target, *data.sensitive, *(data.features or []), *self.reviewed_columns]
        _require_apart(self.search.scores, roles, "is in search.scores, and so can have no other role")
        return self

    @property
    def adjusts(self) -> bool:
        """Whether there are adjusted figures. With no controls, they are the raw ones under the chosen errors."""
        return bool(self.parity.held_equal or self.parity.explain or self.parity.cluster or self.pricing or self.events)

    @property
    def events(self) -> list[str]:
        """The names of the events that the reviewed columns record."""
        review = self.review
        return [] if review is None else [review.denial_as] if review.denial_as else list(review.events)

    @property
    def event(self) -> str | None:
        """The event, in a review of just one."""
        return self.events[0] if len(self.events) == 1 else None

    @property
    def decisions(self) -> tuple[str, str]:
        """The words for the adverse result and for the favourable one."""
        return (f"“{self.event}”", f"not “{self.event}”") if self.event else ("denied", "approved")

    @property
    def reviewed_columns(self) -> list[str]:
        return self.review.columns if self.review else []

    @property
    def segment_columns(self) -> list[str]:
        return self.segments.columns if self.segments else []

    @property
    def never_features(self) -> list[str]:
        """The columns that name a cluster or a file, or restate the price. Only data.features makes one a feature."""
        names = [self.parity.cluster, self.files and self.files.id, self.pricing and self.pricing.rate]
        return [*self.parity.absorb, *(name for name in names if isinstance(name, str))]

    @property
    def challengers(self) -> list[str]:
        return list(dict.fromkeys(self.search.scores)) if self.search else []

    @property
    def further_scores(self) -> list[str]:
        """ML's scores that are tested beside the job's own."""
        return self.split.scores if self.split else []

    def parts(self) -> list["Scenario"]:
        """The reviews of one event each that this scenario stands for. Any other job is its own only part.

        With [overrides], the review of the decision comes first. The parts share the chance of a false finding.
        """
        review, data = self.review, self.data
        if review is None or not (self.overrides or len(review.events) > 1):
            return [self]
        changes: list[dict[str, object]] = [
            {"review": review.model_copy(update={"events": {name: labels}})} for name, labels in review.events.items()
        ]
        if overrides := self.overrides:
            changes.append({})
            for event, side in overrides.sides(data.range.get(overrides.score)).items():
                own = data.model_copy(update={"range": data.range | {overrides.score: side}})
                changes.append({"review": review.model_copy(update={"denial_as": event}), "data": own, "files": None})
        policy = self.policy.model_copy(update={"significance": self.policy.significance / len(changes)})
        first, *others = (self.model_copy(update=each | {"overrides": None, "policy": policy}) for each in changes)
        done_once = {
            "search": None,
            "split": self.split and self.split.model_copy(update={"scores": [], "known": None}),
        }
        return [first, *(each.model_copy(update=done_once) for each in others)]

    def for_ml(self, filtered_at_comp: Sequence[str] = (), segments_at_comp: Sequence[str] = ()) -> "Scenario":
        """What ML needs to read its own file: nothing of Comp's, and no level or cut of a sensitive feature."""
        assert self.split is not None
        read_by_ml = [*self.parity.explain, *(self.data.features or []), *self.parity.held_equal]
        read_by_ml += [*self.never_features, *self.segment_columns]
        places = [name for name in self.data.place_columns if name not in read_by_ml]
        data = self.data.for_ml([*self.data.protected_columns, *places, *segments_at_comp], filtered_at_comp)
        return self.model_copy(
            update={
                "data": data,
                "split": self.split.model_copy(update={"ml_path": None, "ml_test_path": None, "known": None}),
                "audit": Audit(recode=self.audit.recode),
                "policy": PolicySettings(),
                "overrides": None,
                "review": self.review and self.review.model_copy(update={"reads": []}),
                "segments": self.segments and self.segments.without(segments_at_comp),
                "report": Cover(min_cell=self.report.min_cell),
                "parity": self.parity.model_copy(update={"cuts": {}, "reference": {}, "age_at": None}),
            }
        )


def _respelt(key: str, setting: object, spellings: dict[str, str]) -> Any:
    """A setting with its columns' names as `spellings` has them, by match key. A new name is added there."""
    if isinstance(setting, str):
        return spellings.setdefault(match_key(setting), setting)
    if isinstance(setting, list):
        return [_respelt(key, name, spellings) for name in setting]
    if isinstance(setting, Bisg):
        return setting.model_copy(update={part: _respelt(key, name, spellings) for part, name in setting if name})
    if not isinstance(setting, dict):
        return setting
    by_column: dict[str, object] = {}
    for name, value in setting.items():
        column = _respelt(key, name, spellings)
        if key in ("only", "range") and (column in setting or column in by_column):
            column = name  # two filters on one column both apply. Of any other two settings, the first holds
        by_column.setdefault(column, _respelt(key, value, spellings) if key in ("shares", "crossed", "bisg") else value)
    return by_column


def _require_apart(names: Iterable[str | None], roles: Sequence[str], problem: str) -> None:
    """Refuses the first of these columns that has one of those roles too."""
    for name in filter(None, names):
        if name in roles:
            raise ValueError(f"Column {name!r} {problem}.")
