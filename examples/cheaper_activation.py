"""Swap a CNN's GELU activations for ReLU, and see what each layer saves.

Usage: python examples/cheaper_activation.py. It needs the extra `onnx`.
The costs come from shapes alone, so nothing is run under a protocol.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

import engine

SCENARIO = Path(__file__).parents[1] / "scenarios/digits_cnn"
SETTINGS: dict[str, Any] = {"protocol": "3pc", "ring": 64, "network": "wan"}


def with_relu(original: onnx.ModelProto) -> onnx.ModelProto:
    swapped = onnx.ModelProto()
    swapped.CopyFrom(original)
    for node in swapped.graph.node:
        if node.op_type == "Gelu":
            node.op_type = "Relu"
            del node.attribute[:]
    return swapped


def cost_of(model: Any, images: Any) -> engine.Profile:
    weights = model.weight_inputs("vendor")
    inputs = {"weights": weights, "images": engine.Input("client", images.shape)}
    return engine.trace(model, inputs, "client").cost(**SETTINGS)


def main() -> None:
    images, original = np.load(SCENARIO / "images.npy"), onnx.load(SCENARIO / "digits.onnx")
    gelu, relu = engine.from_onnx(original), engine.from_onnx(with_relu(original))
    before, after = cost_of(gelu, images), cost_of(relu, images)

    rows = {name: (row.online, after.scopes[name].online) for name, row in before.scopes.items()}
    rows["total"] = before.online, after.online
    print(f"{'layer':<14}{'GELU bytes':>12}{'ReLU bytes':>12}{'saved':>7}  rounds saved")
    for name, (old, new) in rows.items():
        if old.bytes:
            saved = f"{1 - new.bytes / old.bytes:>7.0%}{old.rounds - new.rounds:>14}"
            print(f"{name:<14}{old.bytes:>12,}{new.bytes:>12,}{saved}")
    print(
        f"\nPredicted on a WAN: {before.online.seconds:.1f} s, then {after.online.seconds:.1f} s."
    )
    same = np.sum(gelu(gelu.weights, images) == relu(relu.weights, images))
    print(f"Without retraining, {same} of {len(images)} labels stay the same.")


if __name__ == "__main__":
    main()
