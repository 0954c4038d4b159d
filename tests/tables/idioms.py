"""What an analyst writes, each as a function of the patients and the claims."""

import numpy as np
import pandas as pd

import engine

NUMBERS = ["age", "weight"]


def joined(p, c, how="inner"):
    return p.merge(c, on="id", how=how, validate="one_to_many")


def study(p, c):
    t = joined(p, c, "left")
    t = t[(t["age"] >= 40) & (t["region"] == "north")]
    t = t.assign(year=t["day"].dt.year)
    return t.groupby(["year", "kind"], observed=True).agg(n=("cost", "size"), mean=("cost", "mean"))


def changed_in_place(p, c):
    t = p.drop(columns="id")
    t["older"] = t.age + 1
    t["older"] *= 2
    t.loc[t.smokes, "weight"] = 0.5
    t.loc[t.age > 60, "band"] = "old"
    t.dropna(subset=["weight"], inplace=True)
    del t["born"]
    return t


def flattened(p, c):
    g = c.groupby("items").agg({"cost": ["mean", "max"], "patient": "nunique"})
    g.columns = ["_".join(pair) for pair in g.columns]
    return g


def grouped_and_merged(p, c):
    totals = c.groupby("id", as_index=False).agg(total=("cost", "sum"), n=("cost", "size"))
    t = p.merge(totals, on="id", how="left").fillna({"total": 0, "n": 0})
    return t.groupby("region")[["total", "n"]].mean()


def chained(p, c):
    prices = pd.DataFrame({"items": [1, 2, 3], "price": [9.5, 18.0, 25.25]})
    t = joined(p, c).merge(prices, on="items", validate="many_to_one")
    t = t.merge(p.groupby("region", as_index=False).age.max(), on="region", suffixes=("", "_top"))
    return t[["number", "price", "age", "age_top"]]


COLUMNS = {
    "select": lambda p, c: p[["born", "region", "age"]],
    "assign": lambda p, c: p.assign(x=p.weight / p.age, y=lambda t: t.x**2, site="a").drop(
        columns="id"
    ),
    "in place": changed_in_place,
    "rename": lambda p, c: p[NUMBERS].rename(columns={"age": "years"}),
    "filter": lambda p, c: p.loc[~p.smokes | (p.weight > 80), ["age", "weight"]],
    "filter twice": lambda p, c: p[p.age > 30].loc[lambda t: t.smokes].age,
    "filters differ": lambda p, c: p[p.age > 50].age + p[p.smokes].weight,
    "assign a part": lambda p, c: p.assign(x=p[p.smokes].age)[["age", "x"]],
    "guarded division": lambda p, c: c[(c["items"] != 0) & (c.cost / c["items"] > 300)].cost,
    "filtered division": lambda p, c: c[c["items"] > 0].pipe(lambda t: t.cost / t["items"]).sum(),
    "text": lambda p, c: {"n": (c.id == "p005").sum(), "m": (c.id != "p005").sum()},
    "categories": lambda p, c: {
        "a": c.kind == "drug",
        "b": c.kind != "drug",
        "c": c.kind == "other",
    },
    "numpy": lambda p, c: {"log": np.log1p(c.cost), "where": np.where(p.smokes, p.age, 0).sum()},
    "labels": lambda p, c: p.assign(x=np.where(p.age > 60, "old", "young")).groupby("x").age.mean(),
    "select labels": lambda p, c: (
        p.assign(x=np.select([p.age < 40, p.age < 70], ["a", "b"], "c")).x
    ),
    "standardise": lambda p, c: (p[NUMBERS] - p[NUMBERS].mean()) / p[NUMBERS].std(),
    "scalar first": lambda p, c: p.age.max() - p.age,
    "isna": lambda p, c: c.isna().sum(),
    "fillna": lambda p, c: c[["cost", "kind"]].fillna({"cost": c.cost.median(), "kind": "drug"}),
    "fillna means": lambda p, c: p[NUMBERS].fillna(p[NUMBERS].mean()),
    "dropna": lambda p, c: c.dropna().drop(columns="id"),
    "between": lambda p, c: c.cost.between(200, 900).sum(),
    "clip": lambda p, c: {"a": c.cost.clip(200, 900), "b": p[NUMBERS].clip(upper=70)},
    "round": lambda p, c: (c.cost / 7).round(1),
    "where": lambda p, c: {"a": c.cost.where(c["items"] > 1), "b": p.age.mask(p.smokes, -1)},
    "astype": lambda p, c: p[["smokes", "age"]].astype({"smokes": int, "age": float}),
    "map": lambda p, c: {
        "a": p.region.map({"north": 1.5, "south": 2, "east": 2}).astype(float),
        "b": c["items"].map({1: "one", 2: "two"}),
    },
    "replace": lambda p, c: c["items"].replace({0: np.nan, 3: 30}),
    "str": lambda p, c: {"a": p.region.str.startswith("n"), "b": p.region.str.upper()},
    "cut": lambda p, c: p.groupby(pd.cut(p.age, [20, 40, 65, 90])).weight.mean(),
    "cut with labels": lambda p, c: pd.cut(
        c.cost, [0, 500, np.inf], right=False, labels=["low", "high"]
    ),
    "one-hot": lambda p, c: pd.get_dummies(c[["cost", "kind"]]),
    "one-hot with missing": lambda p, c: pd.get_dummies(c[["kind"]], dummy_na=True),
    "enough values": lambda p, c: c.dropna(thresh=6).cost,
    "one-hot column": lambda p, c: pd.get_dummies(p.region, prefix="r", drop_first=True, dtype=int),
    "along rows": lambda p, c: {k: getattr(p[NUMBERS], k)(axis=1) for k in ("sum", "mean", "max")},
}
TIMES = {
    "fields": lambda p, c: {
        k: getattr(p.born.dt, k)
        for k in ("year", "quarter", "month", "day", "dayofweek", "dayofyear")
    },
    "time of day": lambda p, c: {
        k: getattr(c.paid.dt, k) for k in ("year", "hour", "minute", "second")
    },
    "compare": lambda p, c: (
        c[(c.day >= "2024-01-01") & (c.paid < pd.Timestamp("2025-01-05 12:00"))].day
    ),
    "between": lambda p, c: c.day.between("2023-06-01", "2024-06-01").sum(),
    "difference": lambda p, c: {
        "a": c.paid - c.day,
        "b": (c.paid - c.day).dt.days,
        "c": (c.paid - c.day).dt.total_seconds(),
    },
    "age": lambda p, c: joined(p, c).pipe(lambda t: (t.day - t.born).dt.days // 365),
    "since": lambda p, c: (pd.Timestamp("2026-01-01") - p.born) / pd.Timedelta(days=365.25),
    "later": lambda p, c: c.day + pd.Timedelta(days=30),
    "extremes": lambda p, c: {
        "a": c.day.min(),
        "b": c.paid.max(),
        "c": (c.day - c.day.min()).max(),
        "d": c.day.max().year,
    },
    "mean": lambda p, c: {
        "a": (c.paid - c.day).mean(),
        "b": c.day.median(),
        "c": c.groupby("items").paid.mean(),
    },
    "by month": lambda p, c: c.groupby(c.day.dt.to_period("Q")).cost.sum(),
    "by weekday": lambda p, c: c.groupby(c.day.dt.day_name()).size(),
    "floor": lambda p, c: {"a": c.paid.dt.floor("h"), "b": c.paid.dt.normalize()},
}
STATISTICS = {
    **{
        k: lambda p, c, k=k: getattr(c[c["items"] > 0].cost, k)()
        for k in ("sum", "mean", "min", "max", "count", "var", "std", "median", "nunique")
    },
    "of nothing": lambda p, c: {
        k: getattr(p[p.age > 200].age, k)()
        for k in ("sum", "mean", "max", "std", "median", "count")
    },
    "quantiles": lambda p, c: {"a": c.cost.quantile(0.9), "b": p.age.quantile([0.1, 0.5])},
    "numpy": lambda p, c: {
        f.__name__: f(c.cost) for f in (np.mean, np.std, np.sum, np.median, np.nanmedian)
    },
    "weighted": lambda p, c: np.average(p.age, weights=p.number),
    "histogram": lambda p, c: np.histogram(p[p.smokes].age, [0, 40, 70, 120])[0],
    "correlation": lambda p, c: {"r": p.age.corr(p.weight), "cov": p.age.cov(p.weight)},
    "correlations": lambda p, c: p[[*NUMBERS, "number"]].corr(),
    "shape": lambda p, c: joined(p, c).shape[0],
    "table": lambda p, c: {
        "a": p.mean(numeric_only=True),
        "b": c.nunique(),
        "c": p[NUMBERS].quantile(0.3),
    },
    "describe": lambda p, c: p[NUMBERS].describe(),
    "describe a column": lambda p, c: c.cost.describe(),
    "agg": lambda p, c: c.cost.agg(["min", "mean"]),
}
ROWS = {
    "head": lambda p, c: c[c.cost > 500].head(4).cost,
    "tail": lambda p, c: c[c.cost > 500].tail(3).cost,
    "sort": lambda p, c: c.sort_values(["kind", "cost"], ascending=[True, False]).drop(
        columns="id"
    ),
    "sort twice": lambda p, c: c.sort_values("day").sort_values("items", kind="stable").cost,
    "missing first": lambda p, c: c.paid.sort_values(na_position="first", ascending=False),
    "orders differ": lambda p, c: c.cost.sort_values() + c.sort_values("day").cost,
    "nlargest": lambda p, c: c.nlargest(3, "cost")[["cost", "day"]],
    "nsmallest": lambda p, c: p.age.nsmallest(4),
    "position": lambda p, c: {"a": c.sort_values("day").day.iloc[1], "b": p[p.smokes].age.iloc[-1]},
    "duplicates": lambda p, c: c.drop_duplicates("id").cost,
    "latest": lambda p, c: c.sort_values("day").drop_duplicates(["id", "kind"], keep="last").day,
    "singles": lambda p, c: c.drop_duplicates("patient", keep=False).patient,
    "duplicated": lambda p, c: c[["items", "kind"]].duplicated().sum(),
    "concat": lambda p, c: engine.tables.concat(
        [p[["age", "weight"]], p[p.smokes][["weight", "age"]]]
    ),
    "concat unlike": lambda p, c: pd.concat([p[["age", "region"]], c.sort_values("day")[["cost"]]]),
    "concat beside": lambda p, c: pd.concat([p.age, pd.get_dummies(p.region)], axis=1),
    "concat texts": lambda p, c: pd.concat([p.id, c.id]).nunique(),
}
MERGES = {
    **{
        how: lambda p, c, how=how: joined(p, c, how).drop(columns="id")
        for how in ("inner", "left", "right")
    },
    **{
        f"many {how}": lambda p, c, how=how: c.merge(
            p, how, left_on="patient", right_on="number", validate="m:1"
        ).drop(columns=["id_x", "id_y"])
        for how in ("inner", "left", "right", "outer")
    },
    "outer": lambda p, c: joined(p, c, "outer")[["age", "cost"]].count(),
    "indicator": lambda p, c: pd.merge(p, c, "outer", "id", validate="1:m", indicator=True)[
        "_merge"
    ].value_counts(),
    "one to one": lambda p, c: p.merge(
        c.drop_duplicates("patient").rename(columns={"patient": "number"}),
        "outer",
        "number",
        validate="1:1",
    )[["number", "age", "cost"]],
    "mean": lambda p, c: joined(p, c).cost.mean(),
    "two keys": lambda p, c: c.merge(
        c.groupby(["id", "items"], as_index=False).cost.max(), on=["id", "items"], validate="m:1"
    )[["cost_x", "cost_y"]],
    "missing keys": lambda p, c: (
        c.merge(c.groupby("kind", dropna=False).size().reset_index(name="n"), on="kind").n
    ),
    "grouped": grouped_and_merged,
    "chained": chained,
    "by index": lambda p, c: (
        p.merge(c.groupby("id").cost.sum(), left_on="id", right_index=True).cost
    ),
    "join": lambda p, c: p.join(c.groupby("id").cost.sum(), on="id").cost,
    "map": lambda p, c: c.id.map(p.set_index("id").age),
    "isin": lambda p, c: p[p.id.isin(c[c.kind == "stay"].id)].age,
    "isin a list": lambda p, c: {
        "a": c.id.isin(["p004", "p007"]),
        "b": c.patient.isin(range(5, 40, 2)),
        "c": c.kind.isin(["drug"]),
    },
    "isin groups": lambda p, c: p.id.isin(c.groupby("id").size().loc[lambda n: n > 1].index).sum(),
}
_ALL = [
    "size",
    "count",
    "sum",
    "mean",
    "min",
    "max",
    "var",
    "std",
    "median",
    "nunique",
    "first",
    "last",
]
GROUPS = {
    "study": study,
    "sorted keys": lambda p, c: c.groupby("patient").cost.agg(_ALL),
    "listed keys": lambda p, c: c.groupby("kind").cost.agg(_ALL),
    "integers": lambda p, c: p.groupby(["region", "smokes"]).age.agg(_ALL),
    "dates": lambda p, c: c.groupby("items").day.agg(["min", "max"]),
    "real keys": lambda p, c: c.groupby((c.cost / 500).round(), dropna=False).size(),
    "quantile": lambda p, c: c.groupby("items").cost.quantile(0.9),
    "describe": lambda p, c: c.groupby("kind").cost.describe(),
    "quantiles": lambda p, c: c.groupby("items").cost.quantile([0.75, 0.25]),
    "unobserved": lambda p, c: p.groupby("region", observed=False).age.agg(["size", "mean"]),
    "missing keys": lambda p, c: c.groupby(["kind", "items"], dropna=False).size(),
    "unsorted": lambda p, c: c.groupby("patient", sort=False).cost.sum(),
    "not as index": lambda p, c: c.groupby(["items", "kind"], as_index=False).size(),
    "reset_index": lambda p, c: c.groupby("items").agg({"cost": ["min", "max"]}).reset_index(),
    "flattened": flattened,
    "share": lambda p, c: c.groupby("items").cost.sum().pipe(lambda s: s / s.sum()),
    "rate": lambda p, c: c[c.cost > 600].groupby("patient").size() / c.groupby("patient").size(),
    "two statistics": lambda p, c: (
        c.groupby("patient").cost.max() - c.groupby("patient").cost.min()
    ),
    "top": lambda p, c: c.groupby("patient").cost.sum().nlargest(3),
    "top of texts": lambda p, c: (
        c.groupby("id").cost.sum().sort_values(ascending=False).head(3).reset_index(drop=True)
    ),
    "pick": lambda p, c: {
        "a": c.groupby("kind").cost.mean()["drug"],
        "b": c.groupby("kind").cost.sum().idxmax(),
    },
    "twice": lambda p, c: c.groupby("id").size().value_counts().sort_index(),
    "by level": lambda p, c: c.groupby(["kind", "items"]).size().groupby(level=0).max(),
    "per patient": lambda p, c: c.groupby("id").cost.sum().describe(),
    "transform": lambda p, c: c.cost - c.groupby("id").cost.transform("mean"),
    "transform listed": lambda p, c: c.groupby("kind").cost.transform("max"),
    "value_counts": lambda p, c: {
        "a": c["items"].value_counts(),
        "b": p.region.value_counts(normalize=True),
    },
    "value_counts with missing": lambda p, c: c.kind.value_counts(dropna=False),
    "any": lambda p, c: p.groupby("region").smokes.agg(["any", "all", "sum", "mean"]),
}
FAMILIES = {
    "columns": COLUMNS,
    "times": TIMES,
    "statistics": STATISTICS,
    "rows": ROWS,
    "merges": MERGES,
    "groups": GROUPS,
}
IDIOMS = {f"{family}: {name}": f for family, own in FAMILIES.items() for name, f in own.items()}
