"""TPC-H's queries 1, 3, 4, 6, 12 and 13, with the parameters of its validation run.

Each is written once, and runs on DataFrames and on secret tables. The line items are two
parties' halves.
"""

from typing import Any

import numpy as np
import pandas as pd

URGENT = ["1-URGENT", "2-HIGH"]


def q1(early: Any, late: Any) -> Any:
    items = pd.concat([early, late], ignore_index=True)
    items = items[items.l_shipdate <= "1998-09-02"]
    items = items.assign(net=items.l_extendedprice * (1 - items.l_discount))
    items = items.assign(charge=items.net * (1 + items.l_tax))
    return items.groupby(["l_returnflag", "l_linestatus"], as_index=False, observed=True).agg(
        sum_qty=("l_quantity", "sum"),
        sum_base_price=("l_extendedprice", "sum"),
        sum_disc_price=("net", "sum"),
        sum_charge=("charge", "sum"),
        avg_qty=("l_quantity", "mean"),
        avg_price=("l_extendedprice", "mean"),
        avg_disc=("l_discount", "mean"),
        count_order=("l_quantity", "size"),
    )


def q3(customer: Any, orders: Any, early: Any, late: Any) -> Any:
    items = pd.concat([early, late], ignore_index=True)
    items = items[items.l_shipdate > "1995-03-15"]
    items = items.assign(revenue=items.l_extendedprice * (1 - items.l_discount))
    builders = customer[customer.c_mktsegment == "BUILDING"]
    orders = orders[(orders.o_orderdate < "1995-03-15") & orders.o_custkey.isin(builders.c_custkey)]
    rows = items.merge(orders, left_on="l_orderkey", right_on="o_orderkey", validate="many_to_one")
    keys = ["l_orderkey", "o_orderdate", "o_shippriority"]
    totals = rows.groupby(keys, as_index=False).revenue.sum()
    return totals.sort_values(["revenue", "o_orderdate"], ascending=[False, True]).head(10)


def q4(orders: Any, early: Any, late: Any) -> Any:
    items = pd.concat([early, late], ignore_index=True)
    delayed = items[items.l_commitdate < items.l_receiptdate]
    orders = orders[orders.o_orderdate.between("1993-07-01", "1993-10-01", inclusive="left")]
    orders = orders[orders.o_orderkey.isin(delayed.l_orderkey)]
    return orders.groupby("o_orderpriority", observed=True).size().reset_index(name="order_count")


def q6(early: Any, late: Any) -> Any:
    items = pd.concat([early, late], ignore_index=True)
    items = items[items.l_shipdate.between("1994-01-01", "1995-01-01", inclusive="left")]
    items = items[items.l_discount.between(0.05, 0.07) & (items.l_quantity < 24)]
    return (items.l_extendedprice * items.l_discount).sum()


def q12(orders: Any, early: Any, late: Any) -> Any:
    items = pd.concat([early, late], ignore_index=True)
    items = items[
        items.l_shipmode.isin(["MAIL", "SHIP"])
        & (items.l_commitdate < items.l_receiptdate)
        & (items.l_shipdate < items.l_commitdate)
        & items.l_receiptdate.between("1994-01-01", "1995-01-01", inclusive="left")
    ]
    orders = orders.assign(urgent=orders.o_orderpriority.isin(URGENT))
    rows = orders.merge(items, left_on="o_orderkey", right_on="l_orderkey", validate="one_to_many")
    rows = rows.assign(high_line_count=rows.urgent, low_line_count=np.logical_not(rows.urgent))
    groups = rows.groupby("l_shipmode", as_index=False, observed=True)
    return groups[["high_line_count", "low_line_count"]].sum()


def q13(customer: Any, orders: Any) -> Any:
    """The owner has held each comment against the pattern, and gives the answer as a column."""
    orders = orders[~orders.has_special_requests]
    rows = customer.merge(
        orders, how="left", left_on="c_custkey", right_on="o_custkey", validate="one_to_many"
    )
    counts = rows.groupby("c_custkey").agg(c_count=("o_orderkey", "count"))
    sizes = counts.groupby("c_count").size().reset_index(name="custdist")
    return sizes.sort_values(["custdist", "c_count"], ascending=False)


def join(patients: Any, claims: Any) -> Any:
    """No query of TPC-H: a plain join of two tables of one size, on a text."""
    rows = patients.merge(claims, on="id", validate="one_to_many")
    return (rows.cost * rows.weight).mean() + rows.age.mean()


QUERIES = {query.__name__: query for query in (q1, q3, q4, q6, q12, q13, join)}
