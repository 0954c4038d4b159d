"""Survival with advanced lung cancer, by sex: who took part, the curves, and a Cox model."""

import pandas as pd

import engine

EVERY_QUARTER = range(0, 811, 90)


def study(patients: pd.DataFrame) -> dict[str, object]:
    days, died, sex = patients["days"], patients["died"], patients["sex"]
    baseline = patients.groupby("sex", observed=True).agg(
        patients=("days", "size"),
        deaths=("died", "sum"),
        age=("age", "mean"),
        age_sd=("age", "std"),
        ecog=("ecog", "mean"),
        weight_loss=("weight_loss", "median"),
    )
    curves = engine.stats.kaplan_meier(days, died, EVERY_QUARTER, sex)
    test = engine.stats.logrank(days, died, sex)
    fit = engine.stats.coxph(days, died, patients[["age", "sex", "ecog", "weight_loss"]])
    return {
        "baseline": baseline.round(2),
        "survival": curves.surv_prob,
        "survival_se": curves.surv_prob_se,
        "logrank": {"chi2": test.statistic, "p": test.pvalue},
        "cox": fit.summary(),
        "cox_patients": fit.nobs,
        "cox_converged": fit.converged,
    }
