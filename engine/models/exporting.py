"""Plans for other frameworks, which are imported only on use."""

from typing import Any

from engine.graph.program import Program
from engine.models.extras import extra


def to_module(program: Program) -> Any:
    """A `torch.nn.Module` that computes the program in the clear, with its state as parameters."""
    extra("torch")
    from engine.models.torch_module import PlanModule

    return PlanModule(program)
