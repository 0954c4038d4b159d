"""The least-squares scenario, run as three processes and held against statsmodels."""

import numpy as np
import pytest
from statsmodels.datasets import grunfeld
from statsmodels.regression.linear_model import OLS

from tests.cli.command import run_json


@pytest.mark.long
def test_least_squares_equals_statsmodels_to_six_digits():
    table = grunfeld.load_pandas().data.assign(constant=1)
    fit = OLS(table.invest, table[["constant", "value", "capital", "year"]]).fit()
    outputs = run_json("scenarios/least_squares/scenario.yaml")["outputs"]
    assert set(outputs) == {"lender", "exchange", "auditor"}
    for learnt in outputs.values():
        for name, expected in (("coefficients", fit.params), ("standard_errors", fit.bse)):
            found = [learnt[name][term] for term in expected.index]
            np.testing.assert_allclose(found, expected, rtol=5e-7)
        np.testing.assert_allclose(learnt["r_squared"], fit.rsquared, rtol=5e-7)
