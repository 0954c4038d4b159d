"""A plan names the user's lines, and none of Python's own."""

import engine
from engine.compiler.compile import program_of


def test_every_node_has_a_line_of_the_users():
    def study(staff):
        model = engine.trees.boost(staff[["age"]], staff["pay"], "squared", 2, 1, 2)
        fit = engine.stats.ols(staff["pay"], staff[["age"]])
        return staff.groupby("team")["pay"].median(), model, fit.params

    columns = {"team": {"categories": ["a", "b"]}, "age": {}, "pay": {}}
    plan = engine.trace(
        study, {"staff": engine.tables.Input("alice", 9, columns)}, "bob", min_group=1
    )
    files = {node.line.file for node in program_of(plan).graph.all_nodes() if node.line}
    assert files == {__file__}
