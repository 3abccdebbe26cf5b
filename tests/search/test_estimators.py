"""The common learners train on a table with gaps and categories, and never read a dropped column."""

import json

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.stats import spearmanr
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

from fairfhe._search.retraining import Challenger

ROWS, INCOME = 600, "income [k]: <net>"
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"zone": RNG.normal(size=ROWS), INCOME: RNG.normal(size=ROWS), "job": pd.Categorical(RNG.choice([*"abc"], ROWS))}
)
TARGET = (TABLE.zone + 2 * TABLE[INCOME] + (TABLE.job == "a") + RNG.logistic(size=ROWS) > 0).to_numpy(float)
TABLE.loc[::20, INCOME] = np.nan
ALL = np.ones(ROWS, bool)


def pipeline(numbers):
    columns = make_column_transformer((SimpleImputer(), numbers), (OneHotEncoder(), ["job"]))
    return make_pipeline(columns, LogisticRegression())


LEARNERS = {
    "histogram": HistGradientBoostingClassifier(max_iter=10),
    "forest": RandomForestClassifier(10),
    "logistic": LogisticRegression(),
    "lightgbm": LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1),
    "monotone": LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1, monotone_constraints=[1, 1, 0]),
    "xgboost": XGBClassifier(n_estimators=10, n_jobs=1),
    "names": pipeline(["zone", INCOME]),
    "positions": pipeline([0, 1]),
}


@pytest.mark.parametrize("dropped", ["zone", "job"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_dropped_column_is_not_read(learner, dropped):
    challenger = Challenger(LEARNERS[learner], 0, TABLE, [dropped])
    shuffled = TABLE.assign(**{dropped: TABLE[dropped].array[::-1]})
    scores = challenger.scores(ALL, TARGET, np.ones(ROWS), pd.concat([TABLE, shuffled], ignore_index=True))
    assert scores[:ROWS] == pytest.approx(scores[ROWS:])
    assert roc_auc_score(TARGET, scores[:ROWS]) > 0.75
    assert dropped not in json.loads(json.dumps(challenger.recipe(), allow_nan=False))["columns"]


@pytest.mark.parametrize("learner", ["logistic", "names"])
def test_weights_reach_the_learner(learner):
    against = (TABLE.zone > 0) != TARGET
    scores = Challenger(LEARNERS[learner], 0, TABLE, []).scores(ALL, TARGET, np.where(against, 50.0, 1.0), TABLE)
    assert spearmanr(scores, TABLE.zone).statistic < 0
