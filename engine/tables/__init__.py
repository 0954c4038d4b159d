"""Secret tables, on which pandas code runs unchanged."""

from engine.tables.declaring import Input
from engine.tables.grouping import group_by
from engine.tables.joining import join
from engine.tables.keys import keyed, keyed_input
from engine.tables.pandas_functions import concat

__all__ = ["Input", "concat", "group_by", "join", "keyed", "keyed_input"]
