"""A CNN for 8 x 8 digits: twelve 3 x 3 filters, relu, and one linear layer."""

import numpy as np

import engine
from engine import nn, random, train

FILTERS = 12
FEATURES = FILTERS * 6 * 6


def initial():
    weights = {
        "filters": random.normal(0, 0.4, (FILTERS, 1, 3, 3)),
        "shifts": np.zeros(FILTERS),
        "linear": random.normal(0, 0.02, (FEATURES, 10)),
        "bias": np.zeros(10),
    }
    return {"weights": weights, "velocity": train.SGD(0).init(weights), "rate": 0.1}


def logits(weights, pixels):
    images = (pixels / 16 - 0.3).reshape(-1, 1, 8, 8)
    features = nn.relu(nn.conv2d(images, weights["filters"], weights["shifts"]))
    return features.reshape(-1, FEATURES) @ weights["linear"] + weights["bias"]


def loss(weights, pixels, targets):
    return nn.cross_entropy(logits(weights, pixels), targets)


def epoch(model, alice, bob, carol):
    """Each table has a row for each image: 64 pixels from 0 to 16, and then its digit."""
    tables = alice, bob, carol
    pixels = np.concatenate([table[:, :64] for table in tables])
    targets = np.concatenate([(table[:, 64:] == np.arange(10)) * 1.0 for table in tables])
    optimiser = train.SGD(model["rate"], momentum=0.9, weight_decay=1e-3)

    def step(carry, batch):
        weights, velocity = carry
        return optimiser.step(weights, engine.grad(loss)(weights, *batch), velocity), None

    batches = train.minibatches((pixels, targets), 40)
    (weights, velocity), _ = engine.scan(step, (model["weights"], model["velocity"]), batches)
    return {"model": {"weights": weights, "velocity": velocity, "rate": model["rate"] * 0.85}}


def predict(weights, pixels):
    return {"digits": logits(weights, pixels).argmax(axis=1)}
