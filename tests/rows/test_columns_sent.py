"""Each of Comp's columns is encrypted on split data, so a review asks only for those that it can need."""

import numpy as np
import pandas as pd
import pytest

from fairfhe._pooled import PlainSums
from fairfhe._protocol.vectors import ColumnSet
from tests.support.parties import reviewed


@pytest.fixture
def counts(monkeypatch):
    """The number of columns in each set that was asked for."""
    found, ask = {}, PlainSums.ask

    def recorded(source, question, columns):
        found.update({name: each.count for name, each in columns.items()})
        return ask(source, question, columns)

    monkeypatch.setattr(PlainSums, "ask", recorded)
    return found


def applications(rows=600):
    rng = np.random.default_rng(0)
    columns = {"race": ["White", "Black", "Asian"], "channel": ["web", "branch"], "decision": ["yes", "no"]}
    return pd.DataFrame({name: rng.choice(labels, rows) for name, labels in columns.items()})


def review(frame, **data):
    data = {"sensitive": ["race"], "target": None, "features": ["channel"]} | data
    return reviewed(frame, "decision", data=data, review={"approved": ["yes"], "denied": ["no"]})


@pytest.mark.parametrize(("only", "columns"), [({}, 4), ({"channel": ["web"]}, 5)])
def test_filtered_rows_have_a_column_only_where_there_is_a_filter(counts, only, columns):
    review(applications(), only=only)
    assert counts[ColumnSet.GROUPS] == columns


@pytest.mark.parametrize("withdrawn", [0, 50])
def test_incomplete_rows_have_columns_only_where_the_holder_leaves_rows_out_on_purpose(counts, withdrawn):
    frame = applications()
    frame.loc[frame.index < withdrawn, "decision"] = "withdrawn"
    assert review(frame)["rows"]["used"] == len(frame) - withdrawn
    assert (ColumnSet.INCOMPLETE in counts) == bool(withdrawn)
