"""The text that `fairfhe init` drafts for a pooled table."""

from fairfhe._drafting.draft import plan_draft
from fairfhe._drafting.plan import DraftOptions
from fairfhe._drafting.text import as_toml


def draft(table, **options):
    return as_toml(plan_draft(table, "t.csv", DraftOptions(**options)))
