"""Regression, survival and hypothesis tests, under the names of scipy and statsmodels.

Each takes secrets, a secret table's columns, or plain data, and leaves out the rows that are
filtered away or have a missing value. What the data leave undefined is NaN.
"""

from engine.stats.contingency import chi2_contingency
from engine.stats.cox import coxph
from engine.stats.glm import glm
from engine.stats.moments import f_oneway, pearsonr, ttest_ind
from engine.stats.ols import ols
from engine.stats.ranks import mannwhitneyu, roc_auc, spearmanr
from engine.stats.survival import kaplan_meier, logrank

__all__ = [
    "chi2_contingency",
    "coxph",
    "f_oneway",
    "glm",
    "kaplan_meier",
    "logrank",
    "mannwhitneyu",
    "ols",
    "pearsonr",
    "roc_auc",
    "spearmanr",
    "ttest_ind",
]
