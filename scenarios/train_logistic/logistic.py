"""Logistic regression on rows whose first ten columns a clinic has, and the other twenty a lab."""

import numpy as np

import engine
from engine import nn, random, train

COLUMNS = 30
OPTIMISER = train.SGD(0.2, momentum=0.7)


def initial():
    weights = {"slopes": random.uniform(-0.01, 0.01, COLUMNS), "bias": 0.0}
    fitted = {"weights": weights, "mean": np.zeros(COLUMNS), "scale": np.ones(COLUMNS)}
    return {"fitted": fitted, "velocity": OPTIMISER.init(weights)}


def standardised(table):
    """The table has one owner, who works this out alone."""
    mean, scale = table.mean(axis=0), 1 / table.std(axis=0)
    return np.clip((table - mean) * scale, -8, 8), mean, scale


def loss(weights, rows, labels):
    return nn.binary_cross_entropy_with_logits(rows @ weights["slopes"] + weights["bias"], labels)


def epoch(model, clinic, lab, malignant):
    parts = zip(standardised(clinic), standardised(lab), strict=True)
    rows, mean, scale = (np.concatenate(pair, axis=-1) for pair in parts)

    def step(carry, batch):
        weights, velocity = carry
        return OPTIMISER.step(weights, engine.grad(loss)(weights, *batch), velocity), None

    # Four equal batches in the files' order, which saves a secret shuffle in each epoch.
    batches = rows.reshape(4, -1, COLUMNS), malignant.reshape(4, -1)
    carry = model["fitted"]["weights"], model["velocity"]
    (weights, velocity), _ = engine.scan(step, carry, batches)
    fitted = {"weights": weights, "mean": mean, "scale": scale}
    return {"model": {"fitted": fitted, "velocity": velocity}}


def predict(fitted, clinic, lab):
    rows = (np.concatenate([clinic, lab], axis=1) - fitted["mean"]) * fitted["scale"]
    return {"risk": nn.sigmoid(rows @ fitted["weights"]["slopes"] + fitted["weights"]["bias"])}
