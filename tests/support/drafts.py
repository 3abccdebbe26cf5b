"""The text that `fairfhe init` drafts."""

from fairfhe._drafting.catalogue import Catalogue
from fairfhe._drafting.describing import describe
from fairfhe._drafting.draft import plan_draft
from fairfhe._drafting.joining import MlFile, plan_split, request_of
from fairfhe._drafting.plan import DraftOptions
from fairfhe._drafting.text import as_toml
from fairfhe._tables.files import from_frame


def draft(table, **options):
    return as_toml(plan_draft(table, "t.csv", DraftOptions(**options)))


def split_draft(comp, ml, programme=False, **options):
    """The text for two DataFrames, by way of a stored catalogue."""
    options = DraftOptions(**options)
    stored = describe(from_frame(ml), request_of(options, programme=programme)).as_text()
    ml = MlFile(Catalogue.model_validate_json(stored))
    return as_toml(*plan_split(from_frame(comp), "t.csv", options, ml, programme=programme))
