"""Hushring: secure multi-party computation for numpy.

Names are imported when they are first used, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from engine.errors import (
    ConfigError,
    Error,
    InputError,
    MismatchError,
    PeerError,
    PreprocessingError,
    RangeError,
    StudyError,
    TraceError,
)
from engine.release import RELEASE as __version__

if TYPE_CHECKING:
    from engine import devices, nn, random, stats, tables, testing, train, trees, workflows
    from engine.api.compare import compare
    from engine.api.connect import connect
    from engine.api.plan import Plan, trace
    from engine.api.simulate import simulate
    from engine.cost.profile import Profile
    from engine.graph.inputs import PUBLIC, SHARED, Input
    from engine.graph.loops import scan
    from engine.graph.scopes import scope
    from engine.launch.ray.pool import ray_workers
    from engine.library.gradients.transform import grad, value_and_grad
    from engine.library.reduce import reduce
    from engine.models.from_torch import from_torch
    from engine.models.importing import from_onnx
    from engine.models.language.model import from_transformers
    from engine.models.model import Model
    from engine.runtime.party import Party
    from engine.runtime.secret import Secret

__all__ = [
    "PUBLIC",
    "SHARED",
    "ConfigError",
    "Error",
    "Input",
    "InputError",
    "MismatchError",
    "Model",
    "Party",
    "PeerError",
    "Plan",
    "PreprocessingError",
    "Profile",
    "RangeError",
    "Secret",
    "StudyError",
    "TraceError",
    "__version__",
    "compare",
    "connect",
    "devices",
    "from_onnx",
    "from_torch",
    "from_transformers",
    "grad",
    "nn",
    "random",
    "ray_workers",
    "reduce",
    "scan",
    "scope",
    "simulate",
    "stats",
    "tables",
    "testing",
    "trace",
    "train",
    "trees",
    "value_and_grad",
    "workflows",
]

_HOMES = {
    "api.compare": ("compare",),
    "api.connect": ("connect",),
    "api.plan": ("Plan", "trace"),
    "api.simulate": ("simulate",),
    "library.gradients.transform": ("grad", "value_and_grad"),
    "graph.inputs": ("PUBLIC", "SHARED", "Input"),
    "graph.loops": ("scan",),
    "library.reduce": ("reduce",),
    "graph.scopes": ("scope",),
    "launch.ray.pool": ("ray_workers",),
    "models.language.model": ("from_transformers",),
    "models.from_torch": ("from_torch",),
    "models.importing": ("from_onnx",),
    "models.model": ("Model",),
    "runtime.party": ("Party",),
    "cost.profile": ("Profile",),
    "runtime.secret": ("Secret",),
}
_MODULES = ("devices", "nn", "random", "stats", "tables", "testing", "train", "trees", "workflows")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
