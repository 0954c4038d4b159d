"""How much do firms invest beyond their means? Each row is one firm in one year."""

import numpy as np

import engine


def exposure(investment, worth):
    value, capital = worth[:, 0], worth[:, 1]
    with engine.scope("screening"):
        # Neither bank learns which rows these are.
        stretched = (investment > capital / 2) & (investment > value / 8)
        totals = {
            "stretched": stretched.sum(),
            "stretched_investment": np.where(stretched, investment, 0).sum(),
            "stretched_value": np.where(stretched, value, 0).sum(),
        }
    with engine.scope("regression"):
        # The least-squares slope of investment on market value.
        centred = value - value.mean()
        slope = (centred * investment).sum() / (centred * centred).sum()
    return {**totals, "slope": slope}
