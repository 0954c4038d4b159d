"""Write the scenarios' CSV files from the data sets in statsmodels and scikit-learn.

Usage: python scenarios/make_data.py [DIRECTORY]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from statsmodels.datasets import anes96, grunfeld, randhie

HEALTH_COLUMNS = {
    "mdvis": "visits",
    "disea": "chronic_diseases",
    "lncoins": "log_coinsurance",
    "hlthp": "poor_health",
}
SITE_ROWS = {"north": slice(0, 8000), "south": slice(8000, 15000), "west": slice(15000, None)}
TRAINING_ROWS = 469
EDUCATION = [
    "grade school",
    "some high school",
    "high school",
    "some college",
    "college",
    "master",
    "PhD",
]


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


def write_survey(directory: Path) -> None:
    random = np.random.RandomState(1996)  # whose stream numpy never changes
    table = anes96.load_pandas().data.astype({"educ": int}).sample(500, random_state=random)
    table["id"] = [f"{number:05}" for number in random.choice(20000, len(table), replace=False)]
    table["educ"] = [EDUCATION[level - 1] for level in table["educ"]]
    table["popul"] /= 1000
    registry = {"id": "ID", "age": "Age", "educ": "Education", "popul": "Town (millions)"}
    answers = {"id": "Respondent", "TVnews": "TV news", "selfLR": "Left-right", "PID": "Party"}

    def save(name: str, rows: slice, headers: dict[str, str], **dialect: str) -> None:
        part = table.iloc[rows].sample(frac=1, random_state=random)[list(headers)]
        part.rename(columns=headers).to_csv(
            directory / name,
            index=False,
            float_format="%.10g",
            encoding="utf-8-sig",
            lineterminator="\r\n",
            **dialect,
        )

    save("registry.csv", slice(0, 400), registry, sep=";", decimal=",")
    save("pollster.csv", slice(150, 500), answers)


def write_train_logistic(directory: Path) -> None:
    features, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    clinic, lab = features.iloc[:, :10], features.iloc[:, 10:]
    labelled = clinic.assign(malignant=1 - benign)
    labelled[:400].to_csv(directory / "clinic.csv", index=False)
    lab[:400].to_csv(directory / "lab.csv", index=False)
    clinic[400:].to_csv(directory / "clinic_new.csv", index=False)
    lab[400:].to_csv(directory / "lab_new.csv", index=False)


def write_train_digits(directory: Path) -> None:
    table = load_digits(as_frame=True).frame.astype(int).rename(columns={"target": "digit"})
    table = table.iloc[np.random.RandomState(0).permutation(len(table))]
    for at, party in enumerate(["alice", "bob", "carol"]):
        table[400 * at : 400 * (at + 1)].to_csv(directory / f"{party}.csv", index=False)
    table[1200:].drop(columns="digit").to_csv(directory / "new.csv", index=False)


def write_five_sites(directory: Path) -> None:
    names = {"age": "age", "bmi": "bmi", "bp": "pressure", "s6": "glucose", "target": "progression"}
    table = load_diabetes(as_frame=True, scaled=False).frame[[*names]].rename(columns=names)
    table = table.astype({"age": int, "glucose": int, "progression": int})
    for site, rows in enumerate(np.split(np.arange(len(table)), [140, 250, 340, 400]), 1):
        table.iloc[rows].to_csv(directory / f"site{site}.csv", index=False)


if __name__ == "__main__":
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for write in (
        write_health,
        write_breast_cancer,
        write_two_banks,
        write_least_squares,
        write_survey,
        write_train_logistic,
        write_train_digits,
        write_five_sites,
    ):
        name = write.__name__.removeprefix("write_")
        (root / name).mkdir(parents=True, exist_ok=True)
        write(root / name)
