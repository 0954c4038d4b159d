"""What the example needs to know about a model, and its way from PyTorch to ONNX."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

Request = dict[str, NDArray[Any]]
"""The secret inputs of one run, under the model's input names, with the batch axis first."""


@dataclass
class Task:
    network: Any
    """A PyTorch classifier, in evaluation mode."""
    labels: dict[int, str]
    requests: dict[str, Request]
    captions: dict[str, list[str]]
    """For each request, what the rows of its batch are."""

    def in_the_clear(self, request: Request) -> NDArray[Any]:
        with torch.no_grad():
            output = self.network(**_tensors(request))
        logits: NDArray[Any] = getattr(output, "logits", output).numpy()
        return logits

    def export(self, path: Path) -> None:
        """Nothing here is particular to Hushring: this is PyTorch's ordinary export."""
        example = next(iter(self.requests.values()))
        torch.onnx.export(
            self.network,
            kwargs=_tensors(example),
            f=path,
            input_names=list(example),
            output_names=["logits"],
            external_data=False,
            verbose=False,
        )


def _tensors(request: Request) -> dict[str, Any]:
    return {name: torch.from_numpy(array) for name, array in request.items()}
