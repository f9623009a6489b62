"""From the table that the constraints left, to the one that a model learns."""

import numpy as np
import pandas as pd

from sdv_bitshift.synthesizers.columns import OWNER_SUFFIX, kind_of
from sdv_bitshift.synthesizers.host.view import Host
from sdv_bitshift.table.people import People, is_anonymised
from sdv_bitshift.table.stand_ins import MARK, StandIns
from sdv_bitshift.table.withholding import Withheld


def process(
    host: Host, table: pd.DataFrame, constrained: pd.DataFrame
) -> tuple[pd.DataFrame, StandIns, list[Withheld]]:
    """Fit the transformers. Gives the rows and their owners, what is made up, and what is lost."""
    synthesizer, described = host.synthesizer, host.processed_columns
    transformers = host.choose_transformers(constrained)
    # A constraint may have reordered the rows, and may have replaced a column that names people.
    replaced = table[table.columns.difference(constrained.columns)].reindex(constrained.index)
    constrained, replaced = (part.reset_index(drop=True) for part in (constrained, replaced))
    people = People(
        constrained.join(replaced),
        {name: described.get(name, own) for name, own in host.columns.items()},
        synthesizer.entity_column,
        synthesizer.public_columns or (),
    )
    kinds = {
        name: people.made_up.get(name) or kind_of(column, described[name]["sdtype"])
        for name, column in constrained.items()
        if transformers.get(name) is None
        if name in people.made_up or is_anonymised(described[name])
    }
    rng = np.random.default_rng(synthesizer.random_state).spawn(1)[0]
    stand_ins, marked, withheld = StandIns.learn(constrained, kinds, host.keys, people, rng)
    stand_ins.try_out(marked, synthesizer.locales)
    # A column of nothing but marks has nothing to teach.
    plain = [name for name in kinds if (marked[name] == MARK).all()]
    processed = host.fit_transformers(marked).drop(columns=plain, errors="ignore")
    owners = {name + OWNER_SUFFIX: owner for name, owner in people.owners.items()}
    return processed.assign(**owners), stand_ins, withheld
