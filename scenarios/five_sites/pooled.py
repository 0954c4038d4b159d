"""How a year's progression of diabetes goes with weight, blood pressure and blood sugar."""

import pandas as pd

MEASURES = ["age", "bmi", "pressure", "glucose", "progression"]


def pooled(patients: pd.DataFrame) -> dict[str, object]:
    names = ["normal", "overweight", "obese"]
    weight = pd.cut(patients["bmi"], [10, 25, 30, 81], right=False, labels=names)
    groups = patients.assign(weight=weight).groupby("weight", observed=True)
    return {
        "overall": patients[MEASURES].agg(["count", "mean", "std"]),
        "by_weight": groups["progression"].agg(["size", "mean", "std"]),
        "correlations": patients[MEASURES].corr(),
    }
