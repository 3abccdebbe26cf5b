"""What is done only for a large table, in threads and by freeing cells, changes no result and no message."""

import numpy as np
import pandas as pd
import pytest

from fairfhe import InputError
from fairfhe import _threads as threads
from fairfhe._tables import cells as grid
from fairfhe._tables import delimited, table, texts
from fairfhe._tables import files as parquet
from fairfhe._tables.files import read_table

FRAME = pd.DataFrame({"id": range(200), "income": np.arange(200) / 8, "note": ["a", 'b, "c"'] * 100})


@pytest.fixture(autouse=True)
def every_table_is_large(monkeypatch):
    monkeypatch.setattr(table, "_FEWEST_ROWS_RELEASED", 0)
    for module in (delimited, parquet):
        monkeypatch.setattr(module, "BYTES_FOR_THREADS", 0)
    for module in (threads, texts, grid):
        monkeypatch.setattr(module, "ROWS_PER_THREAD", 64)


@pytest.fixture(params=["csv", "parquet"])
def path(request, tmp_path):
    path = tmp_path / f"loans.{request.param}"
    getattr(FRAME, f"to_{request.param}")(path, index=False)
    return path


def test_a_freed_column_is_read_again_for_the_rows_that_were_taken(path):
    rows = np.arange(199, 20, -1)
    taken = read_table(path).keeping(["income", "note"]).take(rows)
    taken.release_all_but([])
    assert taken.column("income").values.tolist() == FRAME.income[rows].tolist()
    assert taken.raw("note").tolist() == FRAME.note[rows].tolist()


def test_a_file_that_has_changed_is_not_read_again(path):
    read = read_table(path)
    read.release_all_but(["income"])
    getattr(FRAME[1:], f"to_{path.suffix[1:]}")(path, index=False)
    assert read.column("income").values.tolist() == FRAME.income.tolist()
    with pytest.raises(InputError, match="was changed while it was in use"):
        read.column("note")


def test_a_missing_code_does_not_change_the_numbers_that_others_read(path):
    read = read_table(path)
    assert np.isnan(read.column("income", ["0.5"]).values[4])
    shared = read.column("income").values
    assert shared[4] == 0.5
    with pytest.raises(ValueError, match="read-only"):
        shared[4] = 0


@pytest.mark.slow
def test_cells_of_several_lines_are_kept_whole_across_blocks(tmp_path):
    notes = ["word\n" * 400 + str(i) for i in range(1200)]
    pd.DataFrame({"id": range(1200), "note": notes}).to_csv(tmp_path / "notes.csv", index=False)
    assert read_table(tmp_path / "notes.csv").raw("note").tolist() == notes


def test_an_uneven_row_is_named_and_a_blank_one_skipped(tmp_path):
    path, rows = tmp_path / "loans.csv", "1,2,3\n" * 150
    path.write_text(f"a,b,c\n{rows},\n{rows}")
    assert read_table(path).rows == 300
    path.write_text(f"a,b,c\n{rows}4,5\n{rows}")
    with pytest.raises(InputError, match="row 152 has 2 cells"):
        read_table(path)
