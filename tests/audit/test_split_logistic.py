"""Logistic regression on split data: against statsmodels, its refusals, and what each side is sent."""

import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import chebyshev
from scipy.special import expit

from fairfhe import InputError
from fairfhe._ckks import keys
from fairfhe._ckks.backend import deep, open_backend
from fairfhe._ckks.cipher import Engine
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from fairfhe._scenario.loading import bundled, load, validate
from fairfhe._split.regression_layout import ROTATION_STEPS, SERIES, DeepLayout
from fairfhe._split.regression_rows import Coefficients, coefficients
from fairfhe.model import Model
from tests.support.commands import fairfhe, run_audit, sets
from tests.support.parties import audit, join, split_audit, task_from_files
from tests.support.paths import REFERENCE
from tests.support.reference import (
    assert_equals_penalised_statsmodels,
    assert_equals_statsmodels,
    assert_fit,
    reference_fit,
)
from tests.support.tables import APPROVED, FEATURES, divide, loans, write_scenario

pytestmark = pytest.mark.slow


def logistic(folder, backend="clear", data=None, model=None, **tables):
    model = {"kind": "logistic"} | (model or {})
    return split_audit(folder, backend, data=APPROVED | (data or {}), model=model, **tables)


def decoded(report, side):
    return [frames.decode(frame, number) for number, frame in enumerate(report[side])]


@pytest.mark.parametrize("series", SERIES)
def test_each_series_keeps_to_its_error(series):
    predictors, x = np.linspace(-40, 40, 1601), np.linspace(-1, 1, 401)
    coef = coefficients(expit(predictors + series.reach * chebyshev.chebpts1(series.size)[:, None]))
    error = np.abs(chebyshev.chebval(x, coef) - expit(predictors[:, None] + series.reach * x)).max()
    assert series.error / 3 < error <= series.error


@pytest.mark.parametrize(("terms", "vectors"), [(3, 1), (89, 1), (200, 2), (803, 12)])
def test_encrypted_coefficients_times_a_block_give_each_row_its_slot(terms, vectors):
    """The last case has too many rotations to keep, so that its baby steps do not divide the width."""
    parameters, rng = deep("clear"), np.random.default_rng(0)
    holder, engine = keys.generate(parameters), Engine(open_backend(parameters))
    for name, key in holder.evaluation_keys([0, *ROTATION_STEPS]):
        engine.backend.load_key(name, [key.read()])
    layout = DeepLayout(parameters, 10_000, terms)
    x, coef = rng.normal(size=(layout.block_rows, terms)) / 100, rng.normal(size=(vectors, terms))
    encrypted = Coefficients(engine.load([holder.encrypt(layout.repeated(each), 2) for each in coef]), layout)
    found = [holder.decrypt_complex(part) for part in encrypted.times(x[:, :1], x[:, 1:]).dump()]
    assert np.allclose(found, np.pad(100 * coef @ x.T, [(0, 0), (0, layout.width)]), rtol=0, atol=1e-9)


def test_adult_flags_what_the_pooled_audit_does(tmp_path):
    report = run_audit("adult-split-logistic", tmp_path / "out", *sets("crypto.backend=clear"))
    path = bundled()["adult-logistic"]
    assert_equals_penalised_statsmodels(report, task_from_files(load(path, ["report.min_cell=11"]), path.parent))
    stored = json.loads((REFERENCE / "adult-logistic.json").read_text())["rounds"]
    assert [each["flagged"] for each in report["rounds"]] == [each["flagged"] for each in stored]
    assert report["test_rows"]["used"] == 15060
    assert report["rounds"][0]["evaluation"]["auc"] == pytest.approx(0.879, 1e-3)


@pytest.mark.parametrize("backend", ["pyfhel", "tenseal"])
def test_it_equals_statsmodels_through_both_processes(tmp_path, backend):
    frame = loans(1500)
    options = divide(tmp_path, frame) + sets("data.target=approved", "data.positive=yes", "model.kind=logistic")
    report = run_audit(
        write_scenario(tmp_path, frame),
        tmp_path / "out",
        *options,
        *sets(f"crypto.backend={backend}", "audit.alpha=1e-9"),
    )
    assert_equals_statsmodels(report, frame, frame.approved == "yes", "logistic")
    assert report["checked"]
    assert report["crypto"]["refreshes"] == 0


def test_rows_with_no_group_are_trained_on_and_have_an_indicator(tmp_path):
    frame = loans(3000)
    blank, lacking = (frame.index % 10 == 0) & (frame.approved == "yes"), frame.index % 7 == 3
    frame["race"] = frame.race.mask(blank)
    divide(tmp_path, frame)
    frame.loc[~lacking, ["age", "race"]].to_csv(tmp_path / "comp.csv", index_label="id")
    rest, alpha = blank | lacking, {"alpha": 1e-300}
    data = APPROVED | {"features": FEATURES, "sensitive": ["age", "race"]}
    pooled = audit(frame.assign(race=frame.race.mask(rest)), data=data, model={"kind": "logistic"}, audit=alpha)
    coded = frame.assign(age=frame.age.mask(rest, 0), race=frame.race.mask(rest), rest=rest)
    for report in (logistic(tmp_path, audit=alpha), pooled):
        (record,) = report["rounds"]
        assert report["rows"]["used"] == (~rest).sum()
        for fit, more in ((record["model"], []), *((test, ["rest"]) for test in record["tests"].values())):
            terms = [*fit["coef"], *more]
            expected = reference_fit(coded, frame.approved == "yes", terms, "logistic")
            assert_fit(
                fit, {key: {term: each[term] for term in fit["coef"]} for key, each in expected.items()}, "logistic"
            )


@pytest.mark.parametrize(
    ("seed", "weighted", "intercept", "ridge", "rows"),
    [
        (0, False, False, 0.0, 8300),
        (1, True, True, 2.0, 8300),
        (2, False, True, 2.0, 700),
        (3, True, False, 2.0, 700),
        (4, True, True, 0.0, 700),
    ],
)
def test_it_equals_the_pooled_audit(tmp_path, seed, weighted, intercept, ridge, rows):
    """Any two of the settings meet in all four ways. The larger tables fill two blocks."""
    frame, rng = loans(rows, seed, proxy=1), np.random.default_rng(seed)
    frame = frame.assign(w=rng.lognormal(size=rows), tenure=frame.tenure.mask(frame.index % 11 == 0, 999))
    frame["age"] = (frame.age - 45).mask(frame.index % 10 == 0, 8888)
    divide(tmp_path, frame)
    data = {"weights": "w" if weighted else None, "codes": {"tenure": [999], "age": [8888]}}
    model = {"kind": "logistic", "ridge": ridge, "intercept": intercept}
    found = logistic(tmp_path, data=data, model=model)
    pooled = audit(frame, data=APPROVED | data | {"features": FEATURES, "sensitive": ["age", "race"]}, model=model)
    assert found["status"] == pooled["status"] == "accepted"
    for one, other in zip(found["rounds"], pooled["rounds"], strict=True):
        assert one["flagged"] == other["flagged"]
        for name, fit in other["tests"].items():
            assert_fit(one["tests"][name], fit, "logistic")


def test_shares_enter_as_probabilities(tmp_path):
    frame = loans(2000)
    shares = np.random.default_rng(1).dirichlet([1, 1, 1], len(frame)).round(6)
    frame[["pa", "pb", "pc"]] = shares
    divide(tmp_path, frame, ["pa", "pb", "pc"])
    report = logistic(tmp_path, data={"sensitive": ["bisg"], "shares": {"bisg": ["pa", "pb", "pc"]}})
    named = frame.rename(columns={"pb": "bisg=pb", "pc": "bisg=pc"})
    assert_equals_statsmodels(report, named, frame.approved == "yes", "logistic")


def test_a_test_file_on_each_side(tmp_path):
    training, test = loans(900), loans(500, seed=1).set_axis(range(1000, 1500))
    (tmp_path / "test").mkdir()
    divide(tmp_path, training)
    divide(tmp_path / "test", test.assign(income=test.income.mask(test.index < 1010)))
    data = {"path": "comp.csv", "test_path": "test/comp.csv", "sensitive": ["race"], "features": FEATURES} | APPROVED
    scenario = validate(
        {"data": data, "split": {"key": "id"}, "model": {"kind": "logistic"}, "crypto": {"backend": "clear"}}, ""
    )
    report = join(task_from_files(scenario, tmp_path), data=tmp_path / "ml.csv", test_data=tmp_path / "test/ml.csv")
    last, kept = report["rounds"][-1], test[10:]
    rates = (pd.Series(Model(report["accepted"]).predict(kept), kept.index) >= 0.5).groupby(kept.race).mean()
    groups = last["evaluation"]["sensitive"]["race"]["groups"]
    assert (report["test_rows"]["used"], report["test_rows"]["dropped"]) == (490, 10)
    assert {g["group"]: g["approval_rate"] for g in groups} == pytest.approx(rates.to_dict(), abs=1e-4)
    with pytest.raises(InputError, match="ML has no test file"):
        join(task_from_files(scenario, tmp_path), data=tmp_path / "ml.csv")


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        (lambda f: f.approved.mask(f.job == "nurse", "yes"), "separation", "'job=nurse' settles"),
        (lambda f: np.where(f.tenure + f.income / 4e4 > 1, "yes", "no"), "separation", "settle"),
        (lambda f: f.approved.mask(f.race == "b", "no"), "separation", "'race=b' settles"),
        (lambda f: f.approved.mask(f.race == "a", "yes"), "separation", "the baseline level of race"),
        (lambda f: np.where(f.age > 45, "yes", "no"), "not-converged", "the range of the encrypted series"),
    ],
)
def test_no_optimum_gives_its_cause_and_no_verdict(tmp_path, change, status, cause):
    frame = loans(900)
    divide(tmp_path, frame.assign(approved=change(frame)))
    report = logistic(tmp_path)
    assert (report["status"], report["rounds"], report["accepted"]) == (status, [], None)
    assert cause in report["reason"]


def test_a_fit_that_keeps_moving_gives_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr("fairfhe._split.regression_comp.MOST_STEPS", 2)
    divide(tmp_path, loans(900))
    report = logistic(tmp_path)
    assert report["status"] == "not-converged"
    assert "still moving" in report["reason"]


def damaging(position, part, damage):
    """One ciphertext of the totals on the deep ring, whose clear form has 8,192 slots."""
    seen = []

    def alter(frame, number):
        message = frames.decode(frame, number)
        if isinstance(message, m.Sums) and len(message.parts[0]) > 16 * 4096 + 1:
            seen.append(number)
            if len(seen) == position + 1:
                parts = list(message.parts)
                place = 1 + part % (len(parts) - 1)  # the witness can only widen the series
                values, *totals = (np.frombuffer(each, complex, offset=1) for each in (parts[place], *parts))
                if damage == "swapped":  # with the nearest that differs, since the padding's totals are all 0
                    differing = [n for n in range(1, len(parts)) if not np.allclose(totals[n], values, atol=1e-3)]
                    other = min(differing, key=lambda n: abs(n - place))
                    parts[place], parts[other] = parts[other], parts[place]
                else:
                    parts[place] = parts[place][:1] + (values + {"altered": 0.5, "overflowed": 4096}[damage]).tobytes()
                return [frames.encode(m.Sums(parts=tuple(parts)), number)]
        return [frame]

    return alter


def alternating_mix(count):
    return np.linspace(0.5, 1.5, count) * (-1) ** np.arange(count) / count


@pytest.fixture(scope="module")
def three_races(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    divide(folder, loans().assign(race=np.resize(["a", "b", "c"], 400)))
    return folder


@settings(max_examples=30)
@given(st.integers(0, 2), st.integers(0, 20), st.sampled_from(["altered", "swapped", "overflowed"]))
def test_a_damaged_total_fails_the_check(three_races, position, part, damage):
    # The real mix is never seeded. It can weigh two small totals so nearly alike that their swap is within the noise.
    with mock.patch("fairfhe._split.regression_comp.secret_mix", alternating_mix):
        report = logistic(three_races, data={"sensitive": ["race"]}, to_comp=damaging(position, part, damage))
    assert (report["status"], report["accepted"]) == ("check-failed", None)


def test_a_false_plain_fit_fails_the_check(tmp_path):
    def alter(frame, number):
        message = frames.decode(frame, number)
        if isinstance(message, m.FittedBase):
            hessian = tuple(tuple(1.01 * entry for entry in row) for row in message.hessian)
            return [frames.encode(message.model_copy(update={"hessian": hessian}), number)]
        return [frame]

    divide(tmp_path, loans())
    assert logistic(tmp_path, to_comp=alter)["status"] == "check-failed"


@settings(max_examples=5)
@given(st.integers(0, 999))
def test_ml_is_sent_nothing_plain_that_follows_the_sensitive_values(tmp_path_factory, seed):
    """The trust page lists what is left: how many points a fit took, and each one's series and Hessian."""

    def overheard(frame):
        folder = tmp_path_factory.mktemp("overheard")
        divide(folder, frame)
        messages = decoded(logistic(folder, audit={"alpha": 1e-300}), "sent_to_ml")
        hidden = {"parts", "probe", "data"}
        return [
            (type(each), each.model_dump(exclude=hidden))
            for each in messages
            if not isinstance(each, m.Shift | m.RowBlock)
        ]

    frame = loans(600, seed)
    shuffled = frame[["age", "race"]].sample(frac=1, random_state=seed).to_numpy()
    assert overheard(frame) == overheard(frame.assign(age=shuffled[:, 0], race=shuffled[:, 1]))
    assert set(m.Shift.model_fields) == {"series", "hessian", "coef"}


def test_every_slot_of_the_deep_ring_holds_a_whole_total(tmp_path):
    frame = loans(9000)
    divide(tmp_path, frame)
    sums = [
        each
        for each in decoded(logistic(tmp_path, audit={"alpha": 1e-300}), "sent_to_comp")
        if isinstance(each, m.Sums)
    ]
    parts = [part for each in sums for part in each.parts if len(part) == 1 + 16 * deep("clear").slots]
    assert parts
    for part in parts:
        slots = np.frombuffer(part, complex, offset=1).reshape(-1, 16)  # seven terms give no more totals than that
        assert np.abs(slots - slots[0]).max() < 2e-5  # the flooding noise


def test_resuming_repeats_no_round(tmp_path):
    frame = loans(1500, proxy=2)
    options = divide(tmp_path, frame)
    options += sets("data.target=approved", "data.positive=yes", "model.kind=logistic", "crypto.backend=clear")
    learner = "from fairfhe.learn import Learner\nclass Once(Learner):\n    def select(self, permitted):\n"
    (tmp_path / "once.py").write_text(learner + "        assert len(permitted) == 7\n        return permitted\n")
    scenario, out = write_scenario(tmp_path, frame), tmp_path / "out"
    assert fairfhe("run", scenario, "--out", out, *options, "--learner", f"{tmp_path}/once.py:Once").returncode == 4
    report = run_audit(scenario, out, *options, "--resume")
    assert report["cost"]["resumed_rounds"] == 1
    assert report["rounds"][0]["flagged"] == ["tenure"]
    assert_equals_statsmodels(report, frame, frame.approved == "yes", "logistic")
