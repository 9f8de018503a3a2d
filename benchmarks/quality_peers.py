"""The selectors that `auto` is compared with, each given its columns in the form that suits it best."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import feature_selection as selection
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder


def trees(regression: bool, seed: int, jobs: int = 1) -> Any:
    """LightGBM's defaults, but ranking by gain, which serves a selector far better than counts of splits."""
    kind = LGBMRegressor if regression else LGBMClassifier
    return kind(importance_type="gain", random_state=seed, n_jobs=jobs, force_col_wise=True, verbose=-1)


def _numbers(x: pd.DataFrame, y: np.ndarray, linear: bool = False) -> pd.DataFrame:
    """Categories as cross-fitted target means. A gap takes the median for a line, or else a value of its own."""
    x, categories = x.copy(), list(x.select_dtypes("category"))
    if categories:
        encoder = TargetEncoder(target_type="continuous", cv=KFold(5, shuffle=True, random_state=0))
        x[categories] = encoder.fit_transform(x[categories].apply(lambda each: each.cat.codes), y.astype(float))
    return x.fillna(x.median() if linear else x.min() - x.std()).astype(float)


def k_best_f(x: pd.DataFrame, y: np.ndarray, regression: bool, k: int, seed: int) -> list[str]:
    x, score = x.loc[:, x.nunique() > 1], selection.f_regression if regression else selection.f_classif
    return list(x.columns[selection.SelectKBest(score, k=k).fit(_numbers(x, y, linear=True), y).get_support()])


def k_best_mi(x: pd.DataFrame, y: np.ndarray, regression: bool, k: int, seed: int) -> list[str]:
    score = selection.mutual_info_regression if regression else selection.mutual_info_classif
    best = selection.SelectKBest(lambda *data: score(*data, random_state=seed), k=k)
    return list(x.columns[best.fit(_numbers(x, y), y).get_support()])


def mrmr(x: pd.DataFrame, y: np.ndarray, regression: bool, k: int, seed: int) -> list[str]:
    from mrmr import mrmr_classif, mrmr_regression

    choose = mrmr_regression if regression else mrmr_classif
    return choose(_numbers(x.loc[:, x.nunique() > 1], y, linear=True), pd.Series(y), k, n_jobs=1, show_progress=False)


def boruta(
    x: pd.DataFrame, y: np.ndarray, regression: bool, k: int, seed: int, jobs: int = 1, rounds: int = 100
) -> list[str]:
    """With LightGBM and early stopping, its quickest form. Its ties in rank go to the larger mean importance."""
    from boruta import BorutaPy

    fitted = BorutaPy(trees(regression, seed, jobs), 100, max_iter=rounds, random_state=seed, early_stopping=True)
    fitted.fit(_numbers(x, y).to_numpy(), y)
    return list(x.columns[np.lexsort((-np.nanmean(fitted.importance_history_, axis=0), fitted.ranking_))[:k]])


def rfe(x: pd.DataFrame, y: np.ndarray, regression: bool, k: int, seed: int) -> list[str]:
    fitted = selection.RFE(trees(regression, seed), n_features_to_select=k, step=0.1).fit(_numbers(x, y).to_numpy(), y)
    return list(x.columns[fitted.support_])


def rfecv(x: pd.DataFrame, y: np.ndarray, regression: bool, seed: int) -> list[str]:
    """Folds run side by side, which on tables of this size is quicker than LightGBM's own threads."""
    search = selection.RFECV(trees(regression, seed), step=0.1, scoring="r2" if regression else "roc_auc", n_jobs=-1)
    return list(x.columns[search.fit(_numbers(x, y).to_numpy(), y).support_])


PEERS = {"kbest-f": k_best_f, "kbest-mi": k_best_mi, "mrmr": mrmr, "boruta": boruta, "rfe": rfe}
