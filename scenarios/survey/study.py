"""Grouped statistics and a regression on the people who are in both tables."""

import numpy as np

from engine.tables import group_by

EDUCATION_LEVELS = 7
SMALLEST_GROUP = 10
TERMS = ("leaning", "age", "town")


def study(people):
    by_education = group_by(
        {"education": people["education"]},
        {
            "mean_age": (people["age"], "mean"),
            "mean_news": (people["news"], "mean"),
            "leftmost": (people["leaning"], "min"),
            "rightmost": (people["leaning"], "max"),
        },
        where=people["matched"],
        categories=list(range(EDUCATION_LEVELS)),
        min_size=SMALLEST_GROUP,
    )
    return {"by_education": by_education, **regression(people)}


def regression(people):
    # An unmatched row is all zeros. With `matched` as the constant, it adds nothing to any sum.
    matched, y = people["matched"].astype(float), people["party"].astype(float)
    x = np.column_stack([matched, *(people[term] for term in TERMS)])
    coefficients, (unexplained,), _, _ = np.linalg.lstsq(x, y)

    rows, terms = matched.sum(), x.shape[1]
    scaled_inverse = np.linalg.solve(x.T @ x, unexplained * np.eye(terms))
    errors = np.sqrt(np.diag(scaled_inverse)) / np.sqrt(rows - terms)
    names = ("constant", *TERMS)
    return {
        "coefficients": dict(zip(names, coefficients, strict=True)),
        "standard_errors": dict(zip(names, errors, strict=True)),
        "r_squared": 1 - unexplained / (y @ y - y.sum() ** 2 / rows),
    }
