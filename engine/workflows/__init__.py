"""Whole pieces of work, made of jobs: a training, rows cut into shards, a study, or a text."""

from engine.workflows.contributors.study import Study
from engine.workflows.generation import Generation
from engine.workflows.shards.tracing import Shards
from engine.workflows.training import Training

__all__ = ["Generation", "Shards", "Study", "Training"]
