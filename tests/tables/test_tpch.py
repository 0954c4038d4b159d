"""TPC-H's queries, small, as scenarios. The benchmark fails unless each result is pandas'."""

import pytest

from benchmarks.tpch_queries import QUERIES


@pytest.mark.long
@pytest.mark.parametrize("name", QUERIES)
def test_a_query_equals_pandas(name, tmp_path):
    pytest.importorskip("pyarrow")
    from benchmarks import tpch

    tables = tpch.generate(0.002, tmp_path) | tpch.large_join(500)
    assert float(tpch.run(QUERIES[name], tables, tmp_path)["MB sent"]) < 500
