"""Whole pieces of work, made of jobs: a training, rows cut into shards, or a study."""

from engine.workflows.contributors.study import Study
from engine.workflows.shards.tracing import Shards
from engine.workflows.training import Training

__all__ = ["Shards", "Study", "Training"]
