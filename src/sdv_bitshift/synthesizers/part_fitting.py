"""Train related tables, each with the settings of its own single-table synthesizer."""

import math
import time
from collections.abc import Mapping

import numpy as np
from tqdm.auto import tqdm

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.training import Budget
from sdv_bitshift.related.arranging import Source
from sdv_bitshift.related.context import Rows
from sdv_bitshift.related.learning import fit_tables
from sdv_bitshift.related.training import Trainer
from sdv_bitshift.synthesizers.host.parts import Part


def fit_parts(
    parts: Mapping[str, Part],
    sources: Mapping[str, Source],
    lookups: Mapping[str, Rows],
    deadline: float,
    rng: np.random.Generator,
    *,
    verbose: bool,
) -> None:
    """Each table gets an equal share of the time that is left until the ``deadline``."""

    def trainer_of(name: str) -> Trainer:
        own, now, n_done = parts[name].synthesizer, time.monotonic(), list(sources).index(name)
        bar.update(n_done > 0)
        seconds = min((deadline - now) / (len(sources) - n_done), own.max_fit_seconds or math.inf)
        budget = Budget(
            own.epochs,
            own.batch_size,
            now + seconds,
            steps=own.steps,
            rate=own.learning_rate,
            width=own.width,
            depth=own.depth,
        )
        ignored = (own.ignore_rules or []) if own.learn_rules else None
        return Trainer(budget, ignored, Hardware.choose(enable_gpu=own.enable_gpu), rng, verbose)

    with tqdm(total=len(sources), desc="Modelling Tables", disable=not verbose) as bar:
        models = fit_tables(sources, lookups, trainer_of, rng)
        bar.update()
    for name, model in models.items():
        parts[name].adopt(model)
