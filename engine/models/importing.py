"""The way in: read, validate, fold, fuse, and part the weights from the architecture."""

from typing import Any

from engine.errors import InputError
from engine.models.classical import (
    declare_double,
    hide_feature_subsets,
    is_classical,
    order_by_name,
    separate_constants,
)
from engine.models.folding import fold_batch_norms, fold_constants, name_folded_layers
from engine.models.forests import rewrite_forests
from engine.models.fusing import cast_levels, fuse
from engine.models.fusing_norms import fuse_divisions
from engine.models.language.model import LanguageModel, is_language
from engine.models.masks import Masks
from engine.models.model import Model
from engine.models.reading import load, read_network
from engine.models.rounding import round_features
from engine.models.secrecy import take_weights
from engine.models.skeleton import decode_skeleton, is_skeleton
from engine.models.validation import validate


def from_onnx(path_or_model: Any) -> Model:
    """A model or a skeleton, from a file or from an `onnx.ModelProto`."""
    proto = load(path_or_model)
    try:
        return _import(proto)
    except (ValueError, TypeError, LookupError) as error:
        raise InputError(f"The model is damaged: {error}.") from None


def _import(proto: Any) -> Model:
    if is_skeleton(proto):
        network = decode_skeleton(proto)
        if is_language(network):
            return LanguageModel(network, None)
        validate(network)
        fuse_divisions(network)  # An older skeleton has its `Deviation` nodes alone.
        if is_classical(proto):
            declare_double(network)
        return Model(network, None)
    network = read_network(proto)
    separate_constants(network, proto)
    rewrite_forests(network)
    validate(network)
    if is_classical(proto):
        order_by_name(network)
        hide_feature_subsets(network)
        round_features(network)
        declare_double(network)
    cast_levels(network)
    name_folded_layers(network)
    masks = Masks(network)
    origins = fold_constants(network, masks)
    fold_batch_norms(network, origins, masks)
    fuse(network)
    masks.restore()
    weights = take_weights(network, origins)
    network.name_nodes()
    return Model(network, weights)
