"""Real datasets, against values recorded from scikit-learn, SciPy and statsmodels."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split

import distsel as ds

ADMIT = "Chance of Admit "


@pytest.fixture(scope="module")
def reference(shared_data):
    return json.loads((shared_data / "reference.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def boston(shared_data):
    return pd.read_csv(shared_data / "boston.csv")


@pytest.fixture(scope="module")
def admission(shared_data):
    return train_test_split(pd.read_csv(shared_data / "admission.csv"), test_size=0.2, random_state=42)[0]


@pytest.fixture(scope="module")
def telco(shared_data):
    frame = pd.read_csv(shared_data / "telco.csv", na_values={"TotalCharges": [" "]})
    return train_test_split(frame, test_size=0.2, random_state=42)[0]


def close(expected):
    # The default absolute tolerance would let any tiny p-value pass.
    return pytest.approx(expected, rel=1e-9, abs=0)


def field(records, key):
    return {name: record[key] for name, record in records.items()}


def dropped_by(result, step):
    return list(result.table.index[result.table["dropped_by"].isin([step])])


def test_boston_held_out_error(boston, reference, source):
    train, test = train_test_split(boston, test_size=0.2, random_state=0)
    table = ds.score(source(train), target="MEDV", metrics=["mse"], validation=source(test))
    assert table["mse"].to_dict() == close(reference["boston_mse"]["mse"])


def test_boston_rooms_and_status_have_the_least_error(boston, source):
    train, test = train_test_split(boston, test_size=0.2, random_state=0)
    result = ds.select(source(train), target="MEDV", recipe=[ds.KeepBest("mse", k=2)], validation=source(test))
    assert result.selected == ["RM", "LSTAT"]


def test_boston_f_regression(boston, reference, source):
    train, _ = train_test_split(boston, test_size=0.3, random_state=0)
    expected = reference["boston_f"]
    table = ds.score(source(train), target="MEDV", metrics=["test", "r"])
    assert set(table["test"]) == {"f_regression"}
    assert table["statistic"].to_dict() == close(expected["F"])
    assert table["p_value"].to_dict() == close(expected["p"])
    assert table["log10_p"].to_dict() == close({name: np.log10(p) for name, p in expected["p"].items()})
    assert table["r"].to_dict() == close(expected["r"])
    assert table["effect_size"].to_dict() == close({name: abs(r) for name, r in expected["r"].items()})


@pytest.mark.parametrize("metric", ["test", "mi", "r"])
def test_boston_rooms_and_status_lead(boston, source, metric):
    train, _ = train_test_split(boston, test_size=0.3, random_state=0)
    assert ds.select(source(train), target="MEDV", recipe=[ds.KeepBest(metric, k=2)]).selected == ["RM", "LSTAT"]


def test_admission_f_regression(admission, reference, source):
    table = ds.score(source(admission), target=ADMIT, metrics=["test"])
    assert table["statistic"].to_dict() == close(reference["admission"]["F"])
    assert table["p_value"].to_dict() == close(reference["admission"]["p"])


def test_admission_drops(admission, source):
    recipe = [ds.DropCorrelated(0.8), ds.KeepSignificant(0.05, metric="test", correction=None)]
    result = ds.select(source(admission), target=ADMIT, recipe=recipe)
    assert result.task == "regression"
    assert result.table["replaced_by"].dropna().to_dict() == {"GRE Score": "CGPA", "TOEFL Score": "CGPA"}
    assert dropped_by(result, "KeepSignificant") == ["Serial No."]
    assert result.selected == ["University Rating", "SOP", "LOR ", "CGPA", "Research"]


@pytest.mark.parametrize(("test", "statistic"), [("anova", "F"), ("chi2", "chi2")])
def test_telco_statistics(telco, reference, source, test, statistic):
    expected = reference["telco"][test]
    table = ds.score(source(telco), target="Churn", metrics=["test"])
    rows = table[table["test"] == test]
    assert rows["statistic"].to_dict() == close(field(expected, statistic))
    assert rows["p_value"].to_dict() == close(field(expected, "p"))


def test_telco_blank_charges_are_missing(telco, reference, source):
    row = ds.profile(source(telco)).loc["TotalCharges"]
    assert row["kind"] == "numeric"
    assert row["n_missing"] == len(telco) - reference["telco"]["anova"]["TotalCharges"]["n"]


def test_telco_drops(telco, source):
    recipe = [ds.DropCorrelated(0.8), ds.KeepSignificant(0.05, metric="test", correction=None)]
    result = ds.select(source(telco), target="Churn", recipe=recipe)
    assert (result.task, result.positive) == ("classification", "Yes")
    assert result.table["replaced_by"].dropna().to_dict() == {"TotalCharges": "tenure"}
    assert dropped_by(result, "KeepSignificant") == ["customerID", "gender", "PhoneService"]
    assert len(result.selected) == 16


def test_telco_screen(telco, source):
    result = ds.select(source(telco), target="Churn", recipe="screen")
    assert dropped_by(result, "DropIdentifiers") == ["customerID"]
    assert {"tenure", "Contract", "MonthlyCharges"} <= set(result.selected)
    assert not {"gender", "PhoneService"} & set(result.selected)
