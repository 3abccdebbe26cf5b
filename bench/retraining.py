"""How often `retrain` drops a proxy that was planted in a boosted score. Run it as `python -m bench.retraining`."""

import time

import numpy as np
import pandas as pd
from fairfhe.actors import review
from lightgbm import LGBMClassifier
from threadpoolctl import threadpool_limits

COLUMNS = ["income", "debt", "zone", "noise"]


def planted(rows: int, seed: int) -> pd.DataFrame:
    """`zone` tells the group and nothing else. The other columns act in ways that no scorecard can follow."""
    rng = np.random.default_rng(seed)
    group = rng.random(rows) < 0.3
    table = pd.DataFrame(rng.standard_normal((rows, len(COLUMNS))), columns=COLUMNS)
    table["zone"] += 1.5 * group
    table["income"] -= 0.3 * group  # so that the group is behind, with the proxy or without
    log_odds = 1.5 * table.income - 0.5 * table.debt**2 + 0.75 * table.income * table.debt + 0.5 - 0.7 * group
    return table.assign(group=np.where(group, "b", "a"), repaid=(log_odds + rng.logistic(size=rows) > 0) * 1)


def searched(rows: int, seed: int) -> dict:
    """The search around a model that was trained on other rows of the same population."""
    past = planted(rows, 1000 + seed)
    model = LGBMClassifier(n_estimators=30, learning_rate=0.25, num_leaves=8, max_bin=31, n_jobs=1, verbose=-1)
    model.fit(past[COLUMNS], past.repaid)
    result = review(
        model,
        planted(rows, seed),
        sensitive="group",
        target="repaid",
        favourable="high",
        approval_rate=0.5,
        settings={"search": {"methods": ["retrain"]}},
    )
    return result.report["search"]


def drops_the_proxy(search: dict) -> bool:
    return any(each["name"] == search["recommended"] and "zone" in each["dropped"] for each in search["candidates"])


def proxy_drops(runs: int = 20, rows: int = 20_000) -> dict:
    started = time.process_time()
    with threadpool_limits(1):
        dropped = sum(drops_the_proxy(searched(rows, seed)) for seed in range(runs))
    return {"rows": rows, "runs": runs, "dropped": dropped, "cpu_seconds": round(time.process_time() - started, 1)}


if __name__ == "__main__":
    print(proxy_drops())
