"""``detect_metadata`` finds how tables refer to each other."""

import numpy as np
import pandas as pd
from databases import SHOP_KEYS, SHOP_LINKS, shop

from sdv_bitshift import detect_metadata

RNG = np.random.default_rng(0)


def links_of(metadata):
    metadata.validate()
    return [
        (own["child_table_name"], own["child_foreign_key"], own["parent_table_name"])
        for own in metadata.relationships
    ]


def test_the_keys_of_a_shop(capsys):
    metadata = detect_metadata(shop(200))
    assert links_of(metadata) == SHOP_LINKS
    keys = {name: table.primary_key for name, table in metadata.tables.items()}
    assert keys == SHOP_KEYS | {"lines": None}
    assert "If these 12 rows are no secret" in capsys.readouterr().out


def test_small_numbers_need_a_title_and_texts_do_not(capsys):
    codes = np.array([f"{a}{b}X" for a in "ABCDEF" for b in "GHIJK"], dtype=object)
    tables = {
        "trips": pd.DataFrame(
            {
                "id": range(150),
                "user_id": np.where(np.arange(150) < 9, np.nan, RNG.integers(0, 200, 150)),
                "seats": RNG.integers(1, 90, 150),
                "origin": RNG.choice(codes, 150),
                "dest": [*RNG.choice(codes, 147), "ZZZ", "ZZZ", "YYY"],
            }
        ),
        "users": pd.DataFrame({"id": range(200), "manager_id": RNG.integers(0, 30, 200)}),
        "airports": pd.DataFrame({"faa": codes, "height": RNG.random(30)}),
    }
    assert links_of(detect_metadata(tables)) == [
        ("trips", "user_id", "users"),
        ("trips", "origin", "airports"),
        ("trips", "dest", "airports"),
    ]
    printed = capsys.readouterr().out
    assert "'dest' refers to 'airports'. In 3 rows it names none" in printed
    assert "'manager_id' refers to 'users'. That is a cycle" in printed


def test_a_table_that_extends_another_is_its_child():
    tables = shop(200)
    extra = tables["customers"][["customer_id"]].assign(score=RNG.random(200))
    for extension in (extra, extra[:150]):
        found = links_of(detect_metadata({"scores": extension} | tables, verbose=False))
        assert found == [("scores", "customer_id", "customers"), *SHOP_LINKS]
