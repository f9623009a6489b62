import numpy as np

from sdv_bitshift.table.draws import GroupedChoice, even_uniforms_within


def test_even_draws_give_each_item_exactly_its_share():
    rng = np.random.default_rng(0)
    urn_of_item, weights = rng.integers(0, 7, 300), rng.integers(1, 9, 300)
    urns = rng.permutation(np.repeat(urn_of_item, weights))
    items = GroupedChoice(urn_of_item, weights.astype(float)).draw(
        urns, even_uniforms_within(urns, rng)
    )
    np.testing.assert_array_equal(np.bincount(items), weights)
    np.testing.assert_array_equal(urn_of_item[items], urns)
