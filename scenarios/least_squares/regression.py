"""Ordinary least squares on columns that different parties hold. This is plain numpy."""

import numpy as np

TERMS = ("constant", "value", "capital", "year")


def regression(investment, value, capital, year):
    # No column needs scaling or centring: lstsq and solve see to their own digits.
    x = np.column_stack([np.ones(len(year)), value, capital, year])
    coefficients, (unexplained,), _, _ = np.linalg.lstsq(x, investment)

    # The inverse of x.T @ x is tiny, and fixed point keeps few digits of a tiny number. So solve
    # for a large multiple of it, and divide last.
    rows, terms = x.shape
    scaled_inverse = np.linalg.solve(x.T @ x, unexplained * np.eye(terms))
    errors = np.sqrt(np.diag(scaled_inverse)) / np.sqrt(rows - terms)
    return {
        "coefficients": dict(zip(TERMS, coefficients, strict=True)),
        "standard_errors": dict(zip(TERMS, errors, strict=True)),
        "r_squared": 1 - unexplained / (rows * np.var(investment)),
    }
