"""The selectors that `auto` is compared with on large tables, and the models that judge them all."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier, MLPRegressor

from benchmarks import quality_peers
from benchmarks.scale_data import Case

BORUTA_CELLS = 10**7
NETWORK_STEPS = 3000


def _trees(case: Case, jobs: int) -> Any:
    """With a penalty on leaves, without which a rare class or flag makes LightGBM's steps diverge."""
    return quality_peers.trees(case.regression, 0, jobs).set_params(reg_lambda=10)


def rfe(x: pd.DataFrame, y: np.ndarray, case: Case, jobs: int) -> list[str]:
    """LightGBM on every row. A third of the columns go in each round, by gain."""
    names = x.columns
    while len(names) > case.k:
        gains = _trees(case, jobs).fit(x[names], y).feature_importances_
        names = names[np.sort(np.argsort(-gains, kind="stable")[: max(case.k, len(names) * 2 // 3)])]
    return list(names)


def catboost(x: pd.DataFrame, y: np.ndarray, case: Case, jobs: int) -> list[str]:
    """By the change of loss on the last fifth of the rows, in four steps of 300 trees."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    levels = list(x.select_dtypes("category"))
    x, cut = x.assign(**{name: x[name].cat.codes for name in levels}), len(x) * 4 // 5
    kind = CatBoostRegressor if case.regression else CatBoostClassifier
    model = kind(iterations=300, cat_features=levels, thread_count=jobs, allow_writing_files=False)
    found = model.select_features(
        x[:cut],
        y[:cut],
        eval_set=(x[cut:], y[cut:]),
        features_for_select=list(x),
        num_features_to_select=case.k,
        algorithm="RecursiveByLossFunctionChange",
        steps=4,
        train_final_model=False,
        logging_level="Silent",
    )
    return list(found["selected_features_names"])


def boruta(x: pd.DataFrame, y: np.ndarray, case: Case, jobs: int) -> list[str]:
    """On a sample, since it fits dozens of models to twice the columns."""
    n_classes = 1 if case.regression else len(np.unique(y)) - 1
    rows = np.random.default_rng(0).permutation(len(x))[: BORUTA_CELLS // (x.shape[1] * n_classes)]
    return quality_peers.boruta(x.iloc[rows], y[rows], case.regression, case.k, 0, jobs, rounds=20)


def mrmr(x: pd.DataFrame, y: np.ndarray, case: Case, jobs: int) -> list[str]:
    return quality_peers.mrmr(x.reset_index(drop=True), y, case.regression, case.k, 0)


PEERS = {"CatBoost": catboost, "RFE": rfe, "Boruta": boruta, "mRMR": mrmr}


def _outputs(model: Any, x: Any, case: Case) -> np.ndarray:
    return model.predict(x) if case.regression else model.predict_proba(x)


def by_trees(x: pd.DataFrame, y: np.ndarray, test: pd.DataFrame, case: Case, jobs: int) -> np.ndarray:
    model = _trees(case, jobs)
    if case.regression and y.min() == 0 == np.median(y):
        model.set_params(objective="tweedie")
    return _outputs(model.fit(x, y), test, case)


def by_network(x: pd.DataFrame, y: np.ndarray, test: pd.DataFrame, case: Case, jobs: int) -> np.ndarray:
    """One hidden layer, on standardised numbers and a column for each level."""
    both = pd.get_dummies(pd.concat([x, test])).to_numpy(np.float32, copy=True)
    both -= np.nanmean(both[: len(x)], axis=0)
    np.nan_to_num(both, copy=False)
    both /= both[: len(x)].std(axis=0) + np.float32(1e-9)
    np.clip(both, -5, 5, out=both)
    centre, scale = (y.mean(), y.std()) if case.regression else (0, 1)
    batch = int(np.clip(len(x) // 100, 64, 1024))
    kind = MLPRegressor if case.regression else MLPClassifier
    model = kind(
        hidden_layer_sizes=[48], alpha=0.05, batch_size=batch, learning_rate_init=0.002, random_state=0, shuffle=True
    )
    model.set_params(max_iter=int(np.clip(NETWORK_STEPS * batch // len(x), 3, 12)))
    model.fit(both[: len(x)], np.float32((y - centre) / scale) if case.regression else y)
    return _outputs(model, both[len(x) :], case) * scale + centre


JUDGES = {"LightGBM": by_trees, "network": by_network}
