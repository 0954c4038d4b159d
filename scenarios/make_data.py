"""Write the scenarios' CSV files from the data sets in statsmodels and scikit-learn.

Usage: python scenarios/make_data.py [DIRECTORY]
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from statsmodels.datasets import grunfeld, randhie

HEALTH_COLUMNS = {
    "mdvis": "visits",
    "disea": "chronic_diseases",
    "lncoins": "log_coinsurance",
    "hlthp": "poor_health",
}
SITE_ROWS = {"north": slice(0, 8000), "south": slice(8000, 15000), "west": slice(15000, None)}
TRAINING_ROWS = 469


def write_health(directory: Path) -> None:
    table = randhie.load_pandas().data[list(HEALTH_COLUMNS)].rename(columns=HEALTH_COLUMNS)
    for site, rows in SITE_ROWS.items():
        table.iloc[rows].to_csv(directory / f"{site}.csv", index=False, float_format="%.10g")


def write_breast_cancer(directory: Path) -> None:
    features, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    training = features.iloc[:TRAINING_ROWS]
    scaler = StandardScaler().fit(training)
    model = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    model.fit(scaler.transform(training), benign.iloc[:TRAINING_ROWS] == 0)
    # With the scaling folded into the weights, the hospital needs nothing of the training set.
    weights = model.coef_[0] / scaler.scale_
    intercept = model.intercept_[0] - weights @ scaler.mean_
    terms = pd.DataFrame({"term": [*features, "intercept"], "weight": [*weights, intercept]})
    terms.to_csv(directory / "model.csv", index=False, float_format="%.7g")
    features.iloc[TRAINING_ROWS:].to_csv(directory / "patients.csv", index=False)


def write_two_banks(directory: Path) -> None:
    table = grunfeld.load_pandas().data
    for bank, columns in {"lender": ["invest"], "broker": ["value", "capital"]}.items():
        part = table[["firm", "year", *columns]]
        part.to_csv(directory / f"{bank}.csv", index=False, float_format="%.10g")


def write_least_squares(directory: Path) -> None:
    table = grunfeld.load_pandas().data
    for party, column in {"lender": "invest", "exchange": "value", "auditor": "capital"}.items():
        part = table[["firm", "year", column]]
        part.to_csv(directory / f"{party}.csv", index=False, float_format="%.10g")


if __name__ == "__main__":
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for write in (write_health, write_breast_cancer, write_two_banks, write_least_squares):
        name = write.__name__.removeprefix("write_")
        (root / name).mkdir(parents=True, exist_ok=True)
        write(root / name)
