"""Made-up histories and related tables whose laws are known."""

import numpy as np
import pandas as pd
from sdv.metadata import Metadata
from tables import describe

from sdv_bitshift import TRBDMultiTableSynthesizer, TRBDSequentialSynthesizer

BRIEF = {"epochs": 1, "random_state": 0, "verbose": False}


def visits(n_patients, seed=0):
    """Smokers come more often. Weight drifts, the dose adds up, and a patient keeps a ward."""
    rng = np.random.default_rng(seed)
    smokes = rng.random(n_patients) < 0.4
    patient = np.repeat(np.arange(n_patients), 1 + rng.poisson(np.where(smokes, 9, 3)))

    def summed(steps):
        return pd.Series(steps).groupby(patient).cumsum().to_numpy()

    n_rows = len(patient)
    days = rng.integers(0, 700, n_patients)[patient] + summed(1 + rng.poisson(20, n_rows))
    usual_ward = rng.integers(0, 4, n_patients)[patient]
    ward = np.where(rng.random(n_rows) < 0.9, usual_ward, rng.integers(0, 4, n_rows))
    weight = rng.normal(80, 12, n_patients)[patient] + summed(rng.normal(0.5, 0.5, n_rows))
    return pd.DataFrame(
        {
            "patient": [f"P-{1000 + 7 * number}" for number in patient],
            "smokes": smokes[patient],
            "born": rng.integers(1940, 2000, n_patients)[patient],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "ward": np.array(list("ABCD"), dtype=object)[ward],
            "weight": weight.round(1),
            "total_dose": summed(rng.integers(0, 30, n_rows)),
        }
    )


def fitted_sequences(table, key="patient", index="day", columns=None, **options):
    keys = {"sequence_key": key} | ({"sequence_index": index} if index else {})
    metadata = describe(table, keys, **{key: "id"} | (columns or {}))
    synthesizer = TRBDSequentialSynthesizer(metadata, **BRIEF | options)
    synthesizer.fit(table)
    return synthesizer


def shop(n_customers, seed=0):
    """Half the free customers never order. An order has a product once, and costs by the plan."""
    rng = np.random.default_rng(seed)
    is_pro = rng.random(n_customers) < 0.3
    counts = np.where(is_pro, 6, 2) * rng.lognormal(0, 0.5, n_customers)
    counts = counts.round().astype(int) * (is_pro | (rng.random(n_customers) < 0.5))
    customer = np.repeat(np.arange(n_customers), counts)
    n_orders, n_lines = len(customer), rng.integers(1, 5, len(customer))
    days = pd.Series(rng.integers(1, 60, n_orders)).groupby(customer).cumsum().to_numpy()
    usual_way = (rng.random(n_customers) < 0.5)[customer]
    prices, liked = rng.integers(1, 99, 12) + 0.99, np.arange(12, 0, -1) / 78
    product = np.concatenate([rng.choice(12, n, replace=False, p=liked) for n in n_lines])
    order = np.repeat(np.arange(n_orders), n_lines)
    return {
        "customers": pd.DataFrame(
            {
                "customer_id": 5_000 + np.arange(n_customers),
                "email": [f"person{number}@real.org" for number in range(n_customers)],
                "plan": np.where(is_pro, "pro", "free").astype(object),
                "age": rng.integers(18, 80, n_customers),
            }
        ),
        "products": pd.DataFrame(
            {"sku": [f"S{number:02}" for number in range(12)], "list_price": prices}
        ),
        "orders": pd.DataFrame(
            {
                "order_id": [f"O{number:05}" for number in range(n_orders)],
                "customer_id": 5_000 + customer,
                "placed": pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D"),
                "way": np.where(usual_way ^ (rng.random(n_orders) < 0.05), "web", "store"),
                "shipping": rng.normal(np.where(is_pro, 20, 5)[customer], 1).round(2),
            }
        ).astype({"way": "category"}),
        "lines": pd.DataFrame(
            {
                "order_id": [f"O{number:05}" for number in order],
                "sku": [f"S{number:02}" for number in product],
                "price": prices[product],
                "quantity": rng.integers(1, 4, len(order)),
            }
        ),
    }


SHOP_KEYS = {"customers": "customer_id", "products": "sku", "orders": "order_id"}
SHOP_LINKS = [
    ("orders", "customer_id", "customers"),
    ("lines", "order_id", "orders"),
    ("lines", "sku", "products"),
]


def relate(tables, keys, links, **sdtypes):
    """``links`` are a child, its foreign key and the parent. A key's columns are ids by default."""
    described = {}
    for name, table in tables.items():
        own = [keys.get(name, []), *(column for child, column, _ in links if child == name)]
        ids = dict.fromkeys(np.hstack(own).tolist(), "id")
        key = {"primary_key": keys[name]} if name in keys else {}
        described[name] = describe(table, key, **ids | sdtypes).to_dict()["tables"]["t"]
    relationships = [
        {
            "parent_table_name": parent,
            "parent_primary_key": keys[parent],
            "child_table_name": child,
            "child_foreign_key": column,
        }
        for child, column, parent in links
    ]
    return Metadata.load_from_dict({"tables": described, "relationships": relationships})


def fitted_tables(tables, metadata, **options):
    synthesizer = TRBDMultiTableSynthesizer(metadata, **BRIEF | options)
    synthesizer.fit(tables)
    return synthesizer


def fitted_shop(tables, **options):
    metadata = relate(tables, SHOP_KEYS, SHOP_LINKS, email="email")
    return fitted_tables(tables, metadata, **{"lookup_tables": ["products"]} | options)


def assert_keys_hold(tables, metadata):
    """Every primary key is unique, and every foreign key that is there resolves."""
    for name, described in metadata.tables.items():
        assert not described.primary_key or not tables[name].duplicated(described.primary_key).any()
    for link in metadata.relationships:
        own, theirs = (
            tables[link[f"{side}_table_name"]][np.hstack([link[f"{side}_{key}_key"]])]
            .dropna()
            .itertuples(index=False, name=None)
            for side, key in (("child", "foreign"), ("parent", "primary"))
        )
        assert set(own) <= set(theirs)


def counts_of(tables, child, column, parent, key=None):
    """The number of children of each parent, in the parent's order."""
    keys = tables[parent][key or column]
    return tables[child][column].value_counts().reindex(keys, fill_value=0).to_numpy()
