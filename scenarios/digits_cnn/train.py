"""Train the CNN on scikit-learn's digits, and write it with the images that it has not seen.

Usage: python train.py [DIRECTORY]. It needs torch, onnx and scikit-learn.
"""

import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

TRAINING_IMAGES = 1500
SHIPPED_IMAGES = 20


def named(**layers):
    return nn.Sequential(OrderedDict(layers))


class Digits(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.block1, self.block2 = (
            named(conv=nn.Conv2d(before, after, 3, padding=1), act=activation(), pool=pool(2))
            for before, after, pool in ((1, 8, nn.MaxPool2d), (8, 16, nn.AvgPool2d))
        )
        self.head = named(hidden=nn.Linear(64, 32), act=activation(), scores=nn.Linear(32, 10))

    def forward(self, images):
        return self.scores(images).argmax(1)

    def scores(self, images):
        return self.head(self.block2(self.block1(images)).flatten(1))


def main(directory):
    digits = load_digits()
    images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32)
    labels = torch.tensor(digits.target)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = Digits(nn.GELU)
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(30):
        for batch in torch.randperm(TRAINING_IMAGES).split(100):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network.scores(images[batch]), labels[batch]).backward()
            optimiser.step()
    unseen = images[TRAINING_IMAGES:]
    right = (network.eval()(unseen) == labels[TRAINING_IMAGES:]).sum()
    print(f"{right} of {len(unseen)} unseen images are labelled correctly.")
    torch.onnx.export(
        network,
        (unseen[:2],),
        directory / "digits.onnx",
        input_names=["images"],
        output_names=["labels"],
        dynamic_axes={"images": {0: "batch"}, "labels": {0: "batch"}},
        opset_version=20,
        dynamo=False,
    )
    np.save(directory / "images.npy", unseen[:SHIPPED_IMAGES].numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
