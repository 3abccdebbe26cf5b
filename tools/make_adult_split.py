"""Writes the tables of the split scenarios: Adult's rows, and its test rows as scored by a boosted model."""

from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

SCENARIOS = Path(__file__).parents[1] / "scenarios"
SEED = 0
TARGET, POSITIVE = "income", ">50K"
SENSITIVE = ["age", "sex", "race"]
CATEGORICAL = ["workclass", "marital-status", "occupation", "relationship", "native-country"]
FEATURES = [*CATEGORICAL, "education-num", "hours-per-week", "capital-gain", "capital-loss"]


def write(table: pd.DataFrame, name: str) -> None:
    undated = {"method": "gzip", "mtime": 0}  # so that a second run gives the same bytes
    table.to_csv(SCENARIOS / name, index_label="id", lineterminator="\n", compression=undated)


def main() -> None:
    training = pd.read_csv(SCENARIOS / "adult-train.csv.gz")
    test = pd.read_csv(SCENARIOS / "adult-test.csv.gz")
    model = HistGradientBoostingClassifier(categorical_features=CATEGORICAL, random_state=SEED)
    model.fit(training[FEATURES], training[TARGET] == POSITIVE)
    for name, table in (("train", training), ("test", test)):
        table = table.set_axis([f"{name}-{number}" for number in table.index + 1])
        write(table[["age"]], f"adult-{name}-comp.csv.gz")
        write(table.drop(columns=[*SENSITIVE, "fnlwgt", "capital-gain", "capital-loss"]), f"adult-{name}-ml.csv.gz")
    test["score"] = model.predict_proba(test[FEATURES])[:, 1].round(4)
    test.index += 1
    write(test[SENSITIVE], "adult-review-comp.csv.gz")
    write(test[[*FEATURES, TARGET, "score"]], "adult-review-ml.csv.gz")


if __name__ == "__main__":
    main()
