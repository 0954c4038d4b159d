"""Two ImageNet classifiers, and photographs for them.

The photographs come with scikit-image. `chelsea` is by Stefan van der Walt and `coffee` by Rachel
Michetti, both CC0. `rocket` is by SpaceX and `astronaut` by NASA, both in the public domain.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import skimage.data
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForImageClassification

from examples.pretrained.resnet18 import ResNet18
from examples.pretrained.task import Task

_RESNET50 = "microsoft/resnet-50"
_RESNET18 = "timm/resnet18.a1_in1k"

# Both models were trained on squares of this side, normalised by ImageNet's colours.
_SIDE = 224
_MEAN = (0.485, 0.456, 0.406)
_DEVIATION = (0.229, 0.224, 0.225)


def resnet50(photographs: Sequence[str]) -> Task:
    network = AutoModelForImageClassification.from_pretrained(_RESNET50, use_safetensors=True)
    return _task(network, photographs, crop=0.875)


def resnet18(photographs: Sequence[str]) -> Task:
    network = ResNet18()
    network.load_state_dict(load_file(hf_hub_download(_RESNET18, "model.safetensors")))
    return _task(network, photographs, crop=0.95)


def _task(network: Any, photographs: Sequence[str], crop: float) -> Task:
    return Task(
        network.eval(),
        labels=AutoConfig.from_pretrained(_RESNET50).id2label,  # timm's repository has no names.
        requests={name: {"pixel_values": _pixels(name, crop)} for name in photographs},
        captions={name: [name] for name in photographs},
    )


def _pixels(photograph: str, crop: float) -> NDArray[np.float32]:
    """The central square, whose side is `crop` of the shorter one, as a batch of one."""
    image = Image.fromarray(getattr(skimage.data, photograph)())
    half, x, y = crop * min(image.size) / 2, image.width / 2, image.height / 2
    box = (x - half, y - half, x + half, y + half)
    square = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC, box))
    normalised = (square / 255 - _MEAN) / _DEVIATION
    return np.ascontiguousarray(normalised.transpose(2, 0, 1)[np.newaxis], np.float32)
