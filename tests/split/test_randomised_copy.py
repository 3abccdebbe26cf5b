"""ML's randomised copy: how it is drawn and kept, what it may be used for, and what an edited client reads of it."""

import hashlib
import math
import stat

import numpy as np
import pandas as pd
import pytest
from fairfhe.actors import _transport as transport_keys
from fairfhe.actors._transport import CompWire
from scipy import stats

from fairfhe import InputError
from fairfhe._protocol.ml_policy import load_policy
from fairfhe._protocol.questions import ScoreQuestion
from fairfhe._protocol.randomised_copy import serve_copy
from fairfhe._protocol.source import CompColumns
from fairfhe._protocol.vectors import ColumnSet, VectorName
from fairfhe._scenario.loading import validate
from fairfhe._split import source as split_comp
from fairfhe._split.sums_comp import Exchange
from tests.support.commands import fairfhe, listening
from tests.support.parties import join, run_comp, task_from_files

ROWS = 1000
RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "id": [f"p{number:04}" for number in range(ROWS)],
        "income": RANDOM.normal(50, 10, ROWS).round(1),
        "secret": RANDOM.normal(size=ROWS),
        "approved": RANDOM.choice(["yes", "no"], ROWS),
        "spread": RANDOM.uniform(0, 400, ROWS).round(),
    }
)
RACE = RANDOM.choice(["a", "b"], ROWS)
POLICY = """
unencrypted = true
[randomise]
epsilon = 2
copy = "loans.randomised"
public = ["id", "income"]
[randomise.columns]
approved = ["yes", "no"]
spread = [0, 400]
"""
KEEP = math.e / (1 + math.e)  # each of the two columns has ε = 1
DECISION = {"score": "approved", "approved": ["yes"]}


def write(folder, frame=FRAME, policy=POLICY):
    frame.to_csv(folder / "ml.csv", index=False)
    FRAME[["id"]].assign(race=RACE).to_csv(folder / "comp.csv", index=False)
    (folder / "policy.toml").write_text(policy)


def start(folder, frame=FRAME, policy=POLICY, tell=print):
    write(folder, frame, policy)
    limits = load_policy(folder / "policy.toml")
    return serve_copy(folder / "ml.csv", limits.randomise, folder / limits.ledger, tell)


def task(folder, data=None, split=None, **tables):
    settings = {
        "data": {"path": "comp.csv", "sensitive": ["race"]} | (data or {}),
        "split": {"key": "id"} | (split or {}),
        "review": DECISION,
        "crypto": {"backend": "clear"},
    }
    tables["parity"] = {"favourable": "low" if "pricing" in tables else "high"} | tables.get("parity", {})
    return task_from_files(validate(settings | tables, "test"), folder)


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    served = start(folder)
    limits = load_policy(folder / "policy.toml")
    return lambda **tables: join(task(folder, **tables), data=folder / "ml.csv", policy=limits, served=served)


def assert_kept_as_epsilon_allows(read):
    low, high = stats.binom.interval(1 - 1e-7, len(read), KEEP)
    assert low <= np.sum(read == (FRAME.approved == "yes")[: len(read)]) <= high


def test_the_noise_is_what_the_columns_share_of_epsilon_gives(tmp_path):
    served = start(tmp_path, FRAME.assign(spread=FRAME.spread.mask(FRAME.index < 500, 10**6)))
    cells = served.table.cells()
    assert served.noise["approved"].keep == pytest.approx(KEEP, abs=1e-9)
    assert served.noise["spread"].scale == pytest.approx(400)
    assert_kept_as_epsilon_allows(cells.approved == "yes")
    clipped = FRAME.spread.mask(FRAME.index < 500, 400)
    assert stats.kstest(cells.spread - clipped, stats.laplace(scale=400).cdf).pvalue > 1e-7
    assert list(cells) == ["id", "income", "approved", "spread"]
    assert stat.S_IMODE((tmp_path / "loans.randomised").stat().st_mode) == 0o600


@pytest.mark.slow
def test_an_id_keeps_its_draw_when_the_file_grows_shrinks_or_is_sorted(tmp_path):
    first = start(tmp_path, FRAME[:600]).table.cells()
    second = start(tmp_path, FRAME[300:]).table.cells()
    whole = start(tmp_path).table
    pd.testing.assert_frame_equal(whole.cells()[:600], first)
    pd.testing.assert_frame_equal(whole.cells()[300:].reset_index(drop=True), second)
    by_decision = start(tmp_path, FRAME.sort_values("approved").assign(secret=0)).table
    pd.testing.assert_frame_equal(by_decision.cells(), whole.cells())
    assert by_decision.digest == whole.digest != hashlib.sha256((tmp_path / "ml.csv").read_bytes()).hexdigest()


def test_a_few_empty_cells_are_drawn_like_any_other_and_many_are_refused(tmp_path):
    def emptied(rows):
        gone = FRAME.index < rows
        return FRAME.assign(approved=FRAME.approved.mask(gone, "withdrawn"), spread=FRAME.spread.mask(gone))

    with pytest.raises(InputError, match="11 of 1,000 cells of 'approved'"):
        start(tmp_path, emptied(11))
    told = []
    table = start(tmp_path, emptied(10), tell=told.append).table
    assert set(table.cells().approved) == {"yes", "no"}
    assert table.cells().spread.notna().all()
    assert sum(line.startswith("10 of 1,000 cells") for line in told) == 2
    assert start(tmp_path, emptied(10)).table.digest == table.digest


@pytest.mark.parametrize(
    ("frame", "policy", "reason"),
    [
        (FRAME.assign(spread=FRAME.spread.mask(FRAME.index == 7, 1.5)), POLICY, "'spread' has changed.*'p0007'"),
        (FRAME.assign(approved=FRAME.approved.mask(FRAME.index == 7)), POLICY, "'approved' has changed.*'p0007'"),
        (pd.concat([FRAME, FRAME[:1]]), POLICY, "duplicates"),
        (FRAME, POLICY.replace("= 2", "= 3"), "drawn with epsilon 2.0"),
        (FRAME, POLICY.replace("400", "500"), "drawn with the protected columns"),
        (FRAME, POLICY.replace('"yes", "no"', '"no", "yes"'), "drawn with the protected columns"),
        (FRAME, POLICY.replace("0, 400", "400, 0"), "must rise"),
        (FRAME, POLICY.replace('"no"', '"YES"'), "two different labels"),
        (FRAME, POLICY.replace('"income"', '"Spread"'), "named twice"),
        (FRAME, POLICY.replace("= 2", "= 0"), "randomise.epsilon"),
    ],
    ids=range(10),
)
def test_what_would_need_a_second_draw_or_makes_no_sense_is_refused(tmp_path, frame, policy, reason):
    start(tmp_path, FRAME[:200])
    with pytest.raises(InputError, match=reason):
        start(tmp_path, frame, policy)


@pytest.mark.slow
def test_an_older_damaged_or_lost_copy_is_refused(tmp_path):
    path = tmp_path / "loans.randomised"
    start(tmp_path, FRAME[:100])
    older = path.read_bytes()
    start(tmp_path, FRAME[:200])
    for content, reason in ((path.read_bytes()[:-9], "damaged"), (b"", "damaged"), (older, "an older or another")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=reason):
            start(tmp_path)
    path.unlink()
    with pytest.raises(InputError, match="is missing"):
        start(tmp_path)


def test_a_copy_of_format_1_opens(tmp_path):
    content = (
        b'{"format":1,"epsilon":2.0,"key":"id","columns":{"approved":["yes","no"],"spread":[0.0,400.0]},"ids":["p"],'
        b'"true":{"approved":[0.0],"spread":[7.0]},"drawn":{"approved":[1.0],"spread":[-31.5]}}'
    )
    (tmp_path / "loans.randomised").write_bytes(hashlib.sha256(content).hexdigest().encode() + b"\n" + content)
    cells = start(tmp_path, FRAME[:1].assign(id="p", approved="yes", spread=7)).table.cells()
    assert (cells.approved[0], cells.spread[0]) == ("no", -31.5)


@pytest.mark.parametrize(
    "tables",
    [
        {"data": {"features": ["Spread"]}},
        {"data": {"target": "spread"}},
        {"data": {"weights": "spread"}},
        {"data": {"only": {"approved": ["yes"]}}},
        {"data": {"target": "spread"}, "review": None},
        {"data": {"target": "income"}, "search": {}},
        {"parity": {"given": ["spread"]}},
        {"parity": {"cluster": "spread"}},
        {"segments": {"by": ["spread"]}},
        {"split": {"scores": ["spread"]}},
        {"review": DECISION | {"contributions": "spr"}},
        {"review": {"score": "spread", "approved": ["1"]}},
        {"review": {"score": "income"}, "pricing": {"amount": "spread", "months": 12}},
    ],
    ids=str,
)
def test_a_protected_column_has_no_other_use(ask, tables):
    with pytest.raises(InputError, match="its policy randomises column"):
        ask(**tables)


@pytest.mark.parametrize("review", [DECISION, {"score": "spread"}], ids=str)
def test_a_review_reports_epsilon_and_sends_no_word_of_other_columns(ask, review):
    report = ask(review=review)
    assert report["protections"]["epsilon"] == 2
    assert report["protections"]["protected_columns"] == ["approved", "spread"]
    assert not any(b"secret" in bytes(frame) for frame in report["sent_to_comp"])


def test_a_protected_column_is_no_default_feature(ask):
    report = ask(review={"score": "income"})
    assert not report["review"]["sensitive"]["race"]["columns"]
    report = ask(review={"score": "spread"})
    assert list(report["review"]["sensitive"]["race"]["columns"]) == ["income"]


def read_by_edited_client(monkeypatch, run, rows_per_column, keep=KEEP):
    """The decisions that a Comp reads if it encrypts its own columns: single rows, or rows weighted by powers of 2."""
    rows = np.arange(50 * rows_per_column)
    matrix = np.zeros((ROWS, 50))
    matrix[rows, rows // rows_per_column] = 2.0 ** (rows % rows_per_column)
    honest_ask, sums = Exchange.ask, []
    honest_find, positions = split_comp.find_hashed, []

    def watched_find(*arguments, **options):
        positions.append(honest_find(*arguments, **options))
        return positions[-1]

    def edited_ask(exchange, question, columns):
        if isinstance(question, ScoreQuestion) and not sums:
            reply = honest_ask(exchange, question, {ColumnSet.GROUPS: CompColumns(matrix[positions[0]])})
            sums.extend(reply.by_groups.of(VectorName.FIGURES).table.loc["approved"])
        return honest_ask(exchange, question, columns)

    with monkeypatch.context() as patch:
        patch.setattr(split_comp, "find_hashed", watched_find)
        patch.setattr(Exchange, "ask", edited_ask)
        run()
    middle = matrix.sum(axis=0) / 2
    totals = middle + (np.array(sums) - middle) * (2 * keep - 1)  # ML sums unbiased values, and this undoes that
    return np.array([round(total) // 2**place % 2 for total in totals for place in range(rows_per_column)])


@pytest.mark.slow
def test_an_edited_client_reads_a_true_file_but_only_one_draw_of_a_copy(home, tmp_path, monkeypatch):
    write(tmp_path)
    exact = read_by_edited_client(monkeypatch, lambda: join(task(tmp_path), data=tmp_path / "ml.csv"), 20, keep=1)
    assert np.array_equal(exact, FRAME.approved == "yes")

    def audit():
        own = transport_keys.own_pair(home / "comp.key_secret")
        (server,) = transport_keys.public_keys([home / "ml.key"])
        with CompWire(ml.endpoint, keys=own, server_key=server) as wire:
            run_comp(task(tmp_path), wire)

    options = ["--data", tmp_path / "ml.csv", "--policy", tmp_path / "policy.toml", "--workers", 1]
    with listening(home, *options) as ml:
        by_weights = read_by_edited_client(monkeypatch, audit, 20)
        by_single_rows = read_by_edited_client(monkeypatch, audit, 1)
    with listening(home, *options) as ml:
        after_restart = read_by_edited_client(monkeypatch, audit, 20)
    assert len(by_weights) == ROWS
    assert_kept_as_epsilon_allows(by_weights)
    assert np.array_equal(by_single_rows, by_weights[:50])
    assert np.array_equal(after_restart, by_weights)


@pytest.mark.slow
def test_ml_does_not_start_with_a_test_file(tmp_path):
    write(tmp_path)
    data = tmp_path / "ml.csv"
    done = fairfhe(
        "ml", "--listen", "tcp://127.0.0.1:*", "--data", data, "--test-data", data, "--policy", tmp_path / "policy.toml"
    )
    assert done.returncode == 2
    assert "takes no --test-data" in done.stderr
