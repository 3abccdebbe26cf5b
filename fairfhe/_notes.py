"""What ML may say to Comp of its own file. Each remark is a code with fields, and becomes a sentence where it is shown.

The type is the audience. A `Note`, or the note of a `Refusal`, may reach Comp: its fields are counts, and words from
Comp's own settings. Plain text may quote a cell, so it stays with whoever holds the file.
"""

from enum import Enum

from pydantic import BaseModel, ConfigDict, field_serializer, field_validator

from ._errors import InputError


class Code(Enum):
    """The remarks that there are. The name crosses the link, and the value is the sentence."""

    # Why a row is left out
    FILTERED = "{column} is not {words}"
    UNDECIDED = "{column} is neither approved nor denied"
    UNLABELLED = "{column} is neither positive nor negative"
    INCOMPLETE = "a value is missing"
    WEIGHTLESS = "the weight is 0"

    # How the columns were read
    CONSTANT = "{column!r} is left out: it is constant."
    NEARLY_CONSTANT = "{column!r} is left out: it varies in fewer than {count} rows."
    NAMES_ROWS = "{column!r} is left out: most of its levels name single rows, as an id's do."
    ALL_LEVELS_RARE = "{column!r} is left out: each of its levels has under {count} rows, as an id's do."
    HOLDS_DATES = "{column!r} is left out: it holds dates. To use it as days, list it in `dates`."
    RARE_LEVELS = "The levels or codes of {column!r} that have under {count} rows get no term of their own."
    CUT_OFF_OF_SCORES = "parity.cut_off divides split.scores only: it is outside the model's range."
    KEPT_AT_ML = "Notes on how ML's file was read, {count} in all, stay on its console: they may quote cells."

    # A score
    NO_CUT_OFF = "There are no approval rates or ratios, since neither parity.cut_off nor approval_rate is set."
    UNCOSTED = "The harm leaves out {count:,} of the loans, which lack level payments, an amount, a term or a rate."
    FALLS = "The score falls with the positive label, so it is taken to predict the other one."
    PARTLY_KNOWN = "The target is known in {count:,} rows, and only they show the score's quality."
    NO_ERROR_RATES = "There are no error rates, since the target is known far more often on one side of the cut-off."
    RANDOMISED = (
        "The reviewed column is randomised. Figures that its noise would bias are left out: adjusted odds ratios, "
        "error rates, the score's quality and other cut-offs. The parity test is weaker."
    )
    HIGH_IS_FAVOURABLE = "A high {column} is taken to be favourable."
    LOW_IS_FAVOURABLE = "A low {column} is taken to be favourable."

    # The parity test
    MANY_GIVEN = "With {count} columns given, the test can mistake their interplay for a gap. Try it with fewer too."
    NOT_ABSORBED = (
        "This test holds only parity.given equal. It does not hold {words} equal, as the adjusted figures do."
    )
    CONSTANT_SCORE = "The score is constant, so there is nothing to test."
    UNTESTABLE = "Insufficient evidence: {count:,} rows are too few for what is given, or its levels are too many."

    # Refusals of a request
    NO_FILE = "this audit has split data, and ML has no file. Set split.ml_path, or start `fairfhe ml` with --data."
    NO_TEST_FILE = (
        "this audit has a test_path, and ML has no test file. Set split.ml_test_path, or start `fairfhe ml` "
        "with --test-data."
    )
    NO_TRAINER = (
        'search.methods has "retrain", which needs the learner to train. Give {words} the option '
        "--trainer FILE.py:NAME, or give Python's `review` an estimator with scikit-learn's interface."
    )
    NO_PSI = "split.match = \"private\" needs the extra `psi` on both sides: pip install '.[psi]' in the checkout."
    NO_DIRECTION = (
        'Nothing says whether a high {column} is good for the applicant. Set parity.favourable to "high" or "low", '
        "or add [pricing] if it is a price."
    )
    NO_COLUMN = (
        "its file has no column {column!r}, or its policy does not allow it. Check the name in ML's catalogue, or ask "
        "ML to add it to `columns` in the file of its --for or --policy."
    )
    NO_KEYS = "no row of its file has a key. Ask ML which column holds its ids, and set split.key."
    UNENCRYPTED = "its policy allows no unencrypted back end. Leave crypto.backend unset."
    NO_BUDGET = "this key has used its budget of audits, which is {count}. Ask ML to raise `audits` in its policy."
    BAD_LEDGER = (
        "its ledger is damaged or cannot be written, and it answers nothing unrecorded. Its own console says why."
    )
    FEW_ROWS = "it answers for no fewer than {count:,} rows. Widen data.only, or ask ML for a larger file."
    FEW_TEST_ROWS = "it answers for no fewer than {count:,} test rows."
    NEAR_ROWS = "data.only picks nearly the rows of an earlier audit. They must differ by none, or by {count}."
    MANY_LEVELS = "it absorbs at most {count:,} levels of a column. A pooled table has no such limit."
    MANY_CONTROLS = (
        "The controls have too many levels, and {column!r} is among the largest. One column may have any number, and "
        "the others under {count:,} in all. Join levels with data.merge, or take it out of parity.given or absorb."
    )
    FEW_CLUSTERS = "column {column!r} has under {count} clusters, and their errors would give a total away."
    MANY_CLUSTERS = "it sums by at most {count:,} clusters. A pooled table has no such limit."
    MANY_SEGMENTS = (
        "[segments]: {column!r} has more than {count} values. "
        "Cut a number with data.bins, join levels with data.merge, or give dates as months or quarters."
    )
    NO_MEMORY = (
        "A review of {count:,} rows {words}. Review fewer rows with data.only, name fewer features in data.features, "
        "or use a larger machine."
    )
    UNSUITED = "its file does not suit these settings. Its own console says why, so ask ML what it shows."
    UNSUITED_COLUMN = (
        "its file does not suit these settings, in what concerns {column!r}. Its own console says why, so ask ML what "
        "it shows."
    )
    FAILED = "it failed. Its own console says why."

    # Refusals that protect a randomised copy
    COPY_HAS_NO_TESTS = "it serves a randomised copy of one file, and so no test file. Remove data.test_path."
    RANDOMISED_ROLE = (
        "its policy randomises column {column!r}, which can therefore only be review.score in a review. "
        "The noise would bias any other use, so name it in no other setting."
    )
    RANDOMISED_SEARCH = "its policy randomises column {column!r}, and the noise would mislead a [search]."
    RANDOMISED_NUMBER = "its policy randomises column {column!r} as a number, so it takes no review.approved."
    RANDOMISED_CUT_OFF = "the reviewed column is randomised, which would bias any cut-off. Review the decision itself."
    RANDOMISED_PRICE = "the price is randomised, so harm needs a public column of rates in pricing.rate."
    RANDOMISED_PARTS = "the reviewed column is randomised, so its contributions cannot add up to it."


# The reasons for which a row is left out, and yet is not lost. An undecided one counts among all applications.
ON_PURPOSE = (Code.FILTERED, Code.UNDECIDED)


class Note(BaseModel):
    """One remark that Comp may read. `str` gives its sentence."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)

    code: Code
    column: str = ""
    count: int = 0
    words: str = ""  # which never come from a cell

    @field_validator("code", mode="before")
    @classmethod
    def _by_name(cls, code: object) -> object:
        return Code.__members__.get(code) if isinstance(code, str) else code

    @field_serializer("code")
    def _as_name(self, code: Code) -> str:
        return code.name

    def __str__(self) -> str:
        return self.code.value.format(column=self.column, count=self.count, words=self.words)


class RefusedByMl(InputError):
    """A refusal as it reaches Comp. `note` is None if ML gave its reason as plain text."""

    def __init__(self, reason: Note | str) -> None:
        self.note = reason if isinstance(reason, Note) else None
        super().__init__(f"ML stopped: {reason}")


class Refusal(InputError):
    """The holder will not answer. Comp may read `note`, and `detail` is for the holder's own console."""

    def __init__(self, code: Code, *, column: str = "", count: int = 0, words: str = "", detail: str = "") -> None:
        self.note = Note(code=code, column=column, count=int(count), words=words)
        super().__init__(f"{self.note} {detail}".strip())
