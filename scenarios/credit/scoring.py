"""Which loans go bad, from the lender's columns and the bureau's."""

import pandas as pd

import engine


def evaluate(loans: pd.DataFrame, people: pd.DataFrame) -> dict:
    rows = loans.merge(people, on="id", validate="one_to_one")
    train, test = rows[~rows["held_out"]], rows[rows["held_out"]]
    model = engine.trees.boost(train.drop(columns=["id", "bad", "held_out"]), train["bad"])
    risk = engine.trees.predict(model, test.drop(columns="id"))
    return {"auc": engine.stats.roc_auc(test["bad"], risk)}
