"""The benchmark tables and their splits."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

SYNTHETIC = ["rules", "rules_skewed", "rules_mixed"]


class Table(NamedTuple):
    suite: str
    name: str
    path: Path | None

    @property
    def is_regression(self) -> bool:
        return self.suite in ("uci", "regression")

    def n_standard_splits(self) -> int:
        return int(np.loadtxt(self.path / "n_splits.txt"))

    def split(self, number: int) -> tuple:
        """Return X, X_test, y, y_test: a standard split, or a random 80/20."""
        random = np.random.default_rng(number)
        if self.suite == "uci":
            X, y, test = read_uci(self.path, number)
        else:
            X, y = _read_csv(self.path) if self.path else _rules(self.name, random)
            test = random.permutation(len(y))[: len(y) // 5]
        train = np.setdiff1d(np.arange(len(y)), test)
        if not self.is_regression:
            test = test[np.isin(y[test], y[train])]
        return X.iloc[train], X.iloc[test], y[train], y[test]


def find_tables(folder: Path) -> list[Table]:
    tables = [
        Table("uci", path.parent.name, path)
        for path in sorted(folder.glob("uci/*/data"))
    ]
    for suite in ("regression", "classification", "ordinal"):
        paths = sorted(folder.glob(f"{suite}/*.csv"))
        tables += [Table(suite, path.stem, path) for path in paths]
    return tables + [Table("synthetic", name, None) for name in SYNTHETIC]


def number_encoder(**one_hot):
    """Impute and one-hot encode, for the models that cannot read a raw table."""
    return make_column_transformer(
        (
            SimpleImputer(strategy="median", add_indicator=True),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(
            handle_unknown="ignore", sparse_output=False, **one_hot
        ),
    )


def as_numbers(X: pd.DataFrame, X_test: pd.DataFrame, **one_hot) -> tuple:
    encoder = number_encoder(**one_hot)
    with warnings.catch_warnings(action="ignore"):
        X, X_test = (frame.rename(columns=str) for frame in (X, X_test))
        return encoder.fit_transform(X), encoder.transform(X_test)


def show(title: str, frame: pd.DataFrame) -> None:
    text = frame.to_string(float_format="{:.4g}".format, na_rep="")
    print(f"\n{title}\n{text}", flush=True)


def read_uci(path: Path, split: int) -> tuple:
    def indices(name: str) -> np.ndarray:
        return np.loadtxt(path / f"index_{name}.txt").astype(int)

    data = np.loadtxt(path / "data.txt")
    X, y = pd.DataFrame(data[:, indices("features")]), data[:, indices("target")]
    return X, y, indices(f"test_{split}")


def _read_csv(path: Path) -> tuple:
    frame = pd.read_csv(path)
    return frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()


def _rules(name: str, random: np.random.Generator) -> tuple:
    """Labels set by a few sharp thresholds, among many useless columns."""
    if name == "rules":
        X = pd.DataFrame(random.normal(size=(3000, 30)))
        y = (X[0] > 0.4) & (X[1] < 0.8) | (X[2] < -1.1)
        return X, y.to_numpy() ^ (random.random(len(y)) < 0.02)
    if name == "rules_skewed":
        X = pd.DataFrame(random.lognormal(size=(1500, 20)))
        return X, np.select([X[0] > 2, X[1] < 0.6, X[2] > 1.3], [0, 1, 2], 0)
    X = pd.DataFrame(random.random((4000, 40))).add_prefix("x")
    for column in "abcde":
        X[column] = random.choice(list("pqrstu"), len(X))
    y = np.where(X["a"].isin(["p", "q"]), X["x0"] > 0.7, X["x1"].between(0.23, 0.56))
    return X, y ^ (random.random(len(y)) < 0.05)
