"""Median hourly pay, by sex and by occupation."""

import pandas as pd


def medians(staff: pd.DataFrame) -> pd.DataFrame:
    groups = staff.groupby(["occupation", "sex"], observed=True)
    return groups.agg(
        people=("wage", "size"), firms=("contributor", "nunique"), median=("wage", "median")
    )
