"""Sums by group as products of polynomials, from Comp's encryption to the one ciphertext that comes back."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from fairfhe import PeerError
from fairfhe._ckks import keys, workers
from fairfhe._ckks.backend import derive, open_backend, open_library
from fairfhe._ckks.embedding import embedding
from fairfhe._split import packing, sums_ml
from fairfhe._split.packing import Stacking, rotation_steps
from fairfhe._split.totals import ColumnShard
from tests.support.backends import BACKENDS
from tests.support.parties import reviewed
from tests.support.tables import loans

SEALS = [name for name in BACKENDS if name in ("pyfhel", "tenseal")]


@cache
def holder_and_key(backend):
    parameters = replace(derive(backend, "none"), backend="clear" if backend == "clear" else "tenseal")
    holder = keys.generate(parameters)
    return holder, dict(holder.evaluation_keys(rotation_steps(parameters)))["rotation"].read()


@pytest.mark.parametrize("height", [2, 4])
@pytest.mark.parametrize(
    ("backend", "opener"),
    [("clear", open_backend), ("tenseal", open_backend), *((name, open_library) for name in SEALS)],
)
def test_every_coefficient_is_a_whole_total_or_zero(monkeypatch, backend, opener, height):
    monkeypatch.setattr(workers, "open_backend", opener)
    rng, rows, parameters = np.random.default_rng(0), 5000, derive(backend, "none")
    stacking, used = Stacking(parameters.ring, height), rng.random(rows) < 0.9
    columns = np.column_stack([np.ones((rows, 4)), rng.normal(size=(rows, 3)), np.zeros(rows)])
    columns /= np.linalg.norm(columns, axis=0).clip(1)
    vectors = np.column_stack([np.ones(used.sum()), rng.normal(size=used.sum()), np.zeros(used.sum())])
    lengths = np.linalg.norm(vectors, axis=0).clip(1)
    (holder, key), shard = holder_and_key(backend), ColumnShard(parameters, 10**6)
    shard.load_key("rotation", [key])
    stacks = range(0, 8, height)
    for first in stacks:
        for place, slots in enumerate(stacking.plaintexts(columns[:, first : first + height])):
            shard.keep_stack(0, place, first, holder.encrypt_seeded(slots))
    shard.begin_totals(stacking, lengths, stacks)
    shard.add_to_totals(0, [vectors[:, :1], vectors[:, 1:]], used)
    slots = holder.decrypt_complex(*shard.finish_totals())
    everything = stacking.unpack(slots, parameters.ring // 8, 8)
    np.testing.assert_allclose(everything[:3], (vectors / lengths).T @ columns[used], rtol=0, atol=2e-11)
    assert np.abs(everything[3:]).max() < 5e-11


def test_slots_and_coefficients_are_inverses():
    coefficients = np.random.default_rng(0).normal(size=(3, 8192))
    found = embedding(8192).coefficients(embedding(8192).slots(coefficients))
    np.testing.assert_allclose(found.reshape(3, -1), coefficients, atol=1e-13)


def test_a_seeded_ciphertext_is_half_as_long_and_never_shares_its_seed():
    holder, _ = holder_and_key("tenseal")
    one, other = (holder.encrypt_seeded(np.zeros(4096, complex)) for _ in range(2))
    assert len(one) < 0.501 * len(holder.backend.expanded(one))
    assert one[-64:] != other[-64:]


def test_a_seeded_ciphertext_of_any_other_shape_is_refused():
    holder, _ = holder_and_key("tenseal")
    values = np.zeros(4096, complex)
    good = holder.encrypt_seeded(values)
    headers = (0, 89, len(good) - 81)
    unread = {header + offset for header in headers for offset in (4, 6, 7)}  # the minor version, and reserved bytes
    places = {*range(113), *range(len(good) - 81, len(good) - 64)} - unread
    flipped = (good[:place] + bytes([good[place] ^ 1]) + good[place + 1 :] for place in places)
    for bad in (b"", good[:-1], good + b"0", holder.encrypt(values), *flipped):
        with pytest.raises(PeerError, match="malformed ciphertext"):
            holder.backend.expanded(bad)


def test_a_review_is_the_same_in_stacks_of_two_and_with_the_rows_divided_among_workers(tmp_path, monkeypatch):
    def groups(**split):
        report = reviewed(loans(4500), "y", data={"features": ["income"]}, parity={"favourable": "high"}, **split)
        return pd.json_normalize(report["review"]["sensitive"]["race"]["groups"]).select_dtypes("number")

    monkeypatch.setattr(packing, "_MOST_ROWS_IN_FOURS", 0)
    monkeypatch.setattr(sums_ml, "_MOST_COPIED_ROWS", 0)
    monkeypatch.setattr(sums_ml, "_BLOCKS_IN_RUN", 1)
    pd.testing.assert_frame_equal(groups(folder=tmp_path), groups(), rtol=2e-3, atol=2e-4)
