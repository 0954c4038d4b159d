"""Users' tables: reading their files, and joining and grouping them in secret."""

from engine.tables.grouping import group_by
from engine.tables.joining import join
from engine.tables.keys import keyed, keyed_input

__all__ = ["group_by", "join", "keyed", "keyed_input"]
