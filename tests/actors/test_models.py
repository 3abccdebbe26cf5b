"""Models of other libraries are scored by their own column names, and the sensitive columns they read are found."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from fairfhe.actors import review
from fairfhe.actors._scores import with_score
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from fairfhe import InputError
from fairfhe._scenario.data import Data
from fairfhe._scenario.loading import validate

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CLEAR = {"crypto": {"backend": "clear"}}
SMALL = {"n_estimators": 5, "n_jobs": 1}


def applicants(rows=800):
    rng = np.random.default_rng(0)
    black = rng.random(rows) < 0.3
    income, util = rng.normal(-0.3 * black), rng.normal(0.8 * black)
    good = income - util - black + rng.logistic(size=rows) > 0
    columns = {"race": np.where(black, "Black", "White"), "annual income": income, "util": util, "good": good * 1}
    return pd.DataFrame(columns).assign(outcome=np.where(good, "good", "bad")).set_axis(rng.permutation(rows))


TABLE = applicants()
X, Y = TABLE[["annual income", "util"]], TABLE.good
REVERSED = ["util", "annual income"]


def scores(model, table=TABLE, **settings):
    data = Data(**{"path": "DataFrame", "sensitive": ["race"], "features": REVERSED} | settings)
    return with_score(model, table, None, data, None).frame.score.to_numpy()


def lightgbm_classifier():
    return lightgbm.LGBMClassifier(verbose=-1, **SMALL)


def classifier(model, rows):
    return model.fit(rows, Y), model.predict_proba(rows)[:, 1]


def regressor(model, rows):
    return model.fit(rows, Y), model.predict(rows)


def lightgbm_booster(rows, objective="binary"):
    booster = lightgbm.train({"objective": objective, "verbose": -1, "num_threads": 1}, lightgbm.Dataset(rows, Y), 5)
    return lightgbm.Booster(model_str=booster.model_to_string()), booster.predict(rows)


def xgboost_booster(rows, objective="binary:logistic"):
    booster = xgboost.train({"objective": objective, "nthread": 1}, xgboost.DMatrix(rows, Y), 5)
    return booster, booster.predict(xgboost.DMatrix(rows))


def fitted(model):
    fit = model.fit(disp=0)
    return fit, fit.predict()


# Each gives a fitted model, and what its own library predicts for the rows.
CLASSIFIERS = {
    "scikit-learn": lambda rows: classifier(LogisticRegression(), rows),
    "LGBMClassifier": lambda rows: classifier(lightgbm_classifier(), rows),
    "LightGBM Booster": lightgbm_booster,
    "LightGBM in a search": lambda rows: classifier(GridSearchCV(lightgbm_classifier(), {}, cv=2), rows),
    "XGBClassifier": lambda rows: classifier(xgboost.XGBClassifier(**SMALL), rows),
    "XGBoost Booster": xgboost_booster,
    "LightGBM, calibrated": lambda rows: classifier(CalibratedClassifierCV(lightgbm_classifier(), cv=2), rows),
    "Logit": lambda rows: fitted(sm.Logit(Y, sm.add_constant(rows))),
    "GLM, constant last": lambda rows: fitted(sm.GLM(Y, sm.add_constant(rows, False), sm.families.Binomial())),
}
MODELS = CLASSIFIERS | {
    "LGBMRegressor": lambda rows: regressor(lightgbm.LGBMRegressor(verbose=-1, **SMALL), rows),
    "LightGBM regression": lambda rows: lightgbm_booster(rows, "regression"),
    "XGBoost regression": lambda rows: xgboost_booster(rows, "reg:squarederror"),
    "OLS, no constant": lambda rows: fitted(sm.OLS(Y, rows)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_scored_by_its_own_names(name):
    model, expected = MODELS[name](X)
    assert scores(model) == pytest.approx(expected)
    assert scores(model, TABLE.iloc[:, ::-1], features=None) == pytest.approx(expected)
    with pytest.raises(InputError, match="'util', which the table"):
        scores(model, TABLE.drop(columns="util"))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_with_no_names_says_that_the_order_is_used(name):
    model, expected = MODELS[name](X.to_numpy())
    with pytest.warns(UserWarning, match="the order of `features` is used"):
        assert scores(model, features=list(X)) == pytest.approx(expected)
    with pytest.raises(InputError, match="does not name its columns"):
        scores(model, features=None)
    with pytest.raises(InputError, match="reads 2 columns"):
        scores(model, features=["util"])


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_honours_positive(name):
    model, chance = CLASSIFIERS[name](X)
    assert scores(model, positive=0) == pytest.approx(1 - chance, abs=1e-6)
    assert scores(model, target="outcome", positive="good") == pytest.approx(chance)
    with pytest.raises(InputError, match="class 1 stands for"):
        scores(model, target="outcome", positive="bad")


@pytest.mark.parametrize("name", ["LightGBM regression", "XGBoost regression"])
def test_a_booster_with_no_classes_refuses_a_positive_that_it_may_not_score(name):
    model, expected = MODELS[name](X)
    assert scores(model, target="good", positive=1) == pytest.approx(expected)
    for settings in ({}, {"target": "good"}):
        with pytest.raises(InputError, match="objective has no classes"):
            scores(model, positive=0, **settings)


def test_a_booster_of_three_classes():
    grade = Y + (X.util > 0)
    light = lightgbm_classifier().fit(X, grade)
    extreme = xgboost.XGBClassifier(**SMALL).fit(X, grade)
    for model, booster in ((light, light.booster_), (extreme, extreme.get_booster())):
        assert scores(booster, positive=2) == pytest.approx(model.predict_proba(X)[:, 2])
        with pytest.raises(InputError, match="Set `positive`"):
            scores(booster)


def test_formulas():
    terms = "Q('annual income') + np.exp(util)"
    fit, chance = fitted(smf.logit(f"good ~ {terms}", TABLE))
    assert scores(fit) == pytest.approx(chance)
    in_words = smf.glm(f"outcome ~ {terms}", TABLE, family=sm.families.Binomial()).fit()
    assert scores(in_words, positive="good") == pytest.approx(chance, abs=1e-6)
    gaps = TABLE.assign(util=TABLE.util.where(TABLE.util < 1)).set_axis([0] * len(TABLE))
    assert scores(fit, gaps) == pytest.approx(np.where(TABLE.util < 1, chance, np.nan), nan_ok=True)


PLAIN = TABLE.reset_index(drop=True).assign(income=lambda rows: rows["annual income"], branch=np.arange(800) % 8)
BINOMIAL = sm.families.Binomial()
WITH_MORE_THAN_COLUMNS = {
    "GLM": lambda: smf.glm("good ~ income", PLAIN, family=BINOMIAL, offset=PLAIN.util).fit(),
    "Logit": lambda: sm.Logit(Y, sm.add_constant(X), offset=X.util).fit(disp=0),
    "Poisson": lambda: smf.poisson("good ~ income", PLAIN, exposure=1 + PLAIN.branch).fit(disp=0),
    "GEE": lambda: smf.gee("good ~ income", "branch", PLAIN, family=BINOMIAL, offset=PLAIN.util).fit(),
    "MixedLM": lambda: smf.mixedlm("I(util + branch) ~ income", PLAIN, groups="branch").fit(),
}


@pytest.mark.parametrize("name", WITH_MORE_THAN_COLUMNS)
def test_a_fit_with_an_offset_or_random_effects_is_refused(name):
    fit = WITH_MORE_THAN_COLUMNS[name]()
    with pytest.raises(InputError, match=r"do not give its fitted values.*Pass the scores"):
        scores(fit, PLAIN)
    fit.remove_data()
    with pytest.raises(InputError, match="Pass the scores"):
        scores(fit, PLAIN)


@pytest.mark.parametrize("kind", ["ols", "glm", "logit", "probit", "poisson", "rlm", "quantreg"])
def test_a_fit_of_columns_alone_is_scored(kind):
    fit = getattr(smf, kind)("good ~ income + util", PLAIN).fit()
    expected = np.array(fit.predict(PLAIN))
    assert scores(fit, PLAIN) == pytest.approx(expected)
    if kind in ("ols", "glm", "logit"):
        fit.remove_data()
        assert scores(fit, PLAIN) == pytest.approx(expected)


def test_a_formula_reads_the_column_and_not_a_variable_of_its_name():
    util = PLAIN.util * 0  # noqa: F841
    fit, chance = fitted(smf.logit("good ~ income + util.clip(-2, 2)", PLAIN))
    assert scores(fit, PLAIN) == pytest.approx(chance)
    with pytest.raises(InputError, match="'util', which the table"):
        scores(fit, PLAIN.drop(columns="util"))


@pytest.mark.parametrize("term", ["bureau", "bureau.clip(-2, 2)", "PLAIN.util", "I(income * bureau.to_numpy())"])
def test_a_formula_that_takes_rows_from_a_variable_is_refused(term):
    bureau = PLAIN.util  # noqa: F841
    fit = smf.logit(f"good ~ income + {term}", PLAIN).fit(disp=0)
    for table in (PLAIN, PLAIN[:500]):
        with pytest.raises(InputError, match="Pass the scores"):
            scores(fit, table)


def test_two_columns_that_lightgbm_spells_alike():
    model, expected = lightgbm_booster(X)
    table = TABLE.assign(annual_income=0.0)
    assert scores(model, table) == pytest.approx(expected)
    with pytest.raises(InputError, match="may be any of"):
        scores(model, table, features=None)


def reviewed(model, table, settings=CLEAR, **options):
    return review(model, table, sensitive="race", favourable="high", cut_off=0.5, settings=settings, **options)


@pytest.mark.parametrize("name", ["LGBMClassifier", "XGBoost Booster", "LGBMRegressor"])
def test_the_review_has_the_ratio_of_the_models_own_scores(name):
    model, expected = MODELS[name](X)
    result = reviewed(model, TABLE, features=REVERSED)
    rates = pd.Series(expected >= 0.5, TABLE.index).groupby(TABLE.race).mean()
    ratio = result.groups.set_index("group").adverse_impact_ratio["Black"]
    assert ratio == pytest.approx(rates["Black"] / rates["White"], abs=1e-3)
    assert set(result.columns.column) == set(X)


def reads(result):
    return result.report["scenario"]["review"]["reads"]


@pytest.mark.parametrize("name", ["race_Black", "cat__race_Black", "C(race)[T.Black]", "minority"])
def test_a_one_hot_column_is_read_as_its_sensitive_column(name):
    table = TABLE.assign(**{name: TABLE.race == "Black"})
    with pytest.warns(UserWarning, match="reads the sensitive column 'race', as"):
        assert reads(reviewed(LogisticRegression().fit(table[[*X, name]], Y), table)) == ["race"]


def test_a_formula_reads_a_sensitive_column():
    with pytest.warns(UserWarning, match="reads the sensitive column 'race'"):
        assert reads(reviewed(smf.logit("good ~ util + C(race)", TABLE).fit(disp=0), TABLE)) == ["race"]


def test_a_share_column_is_read():
    share = np.where(TABLE.race == "Black", 0.8, 0.1)
    table = TABLE.drop(columns="race").assign(black=share, white=1 - share)
    model = LogisticRegression().fit(table[[*X, "black"]], Y)
    with pytest.warns(UserWarning, match="reads the sensitive column 'black'"):
        assert reads(reviewed(model, table, CLEAR | {"data": {"shares": {"race": ["black", "white"]}}})) == ["black"]


@pytest.mark.slow
def test_a_dropped_column_or_a_namesake_is_not_read():
    table = TABLE.assign(race_Black=TABLE.race == "Black", race_track=TABLE.util > 0)
    model = make_pipeline(make_column_transformer(("passthrough", [*X, "race_track"])), LogisticRegression())
    model.fit(table.drop(columns=["good", "outcome"]), Y)
    assert reads(reviewed(model, table)) == []
    assert reads(reviewed(model, table, CLEAR | {"review": {"reads": "race"}})) == ["race"]


@pytest.mark.slow
def test_on_split_data_comp_alone_knows_what_is_read():
    table = TABLE.assign(race_Black=(TABLE.race == "Black") * 1).rename_axis("id")
    ml_data = table[[*X, "race_Black"]]
    with pytest.warns(UserWarning, match="reads the sensitive column 'race', as 'race_Black'"):
        result = reviewed(LogisticRegression().fit(ml_data, Y), table[["race"]], ml_data=ml_data, key="id", workers=1)
    assert reads(result) == ["race"]
    assert validate(result.report["scenario"], "report").for_ml().review.reads == []
