"""Remove the small errors that training leaves in each field's marginal distribution."""

import numpy as np

from sdv_bitshift.arrays import Floats
from sdv_bitshift.masked.denoiser import Denoiser, class_chances
from sdv_bitshift.masked.draft import Draft

_MAX_BOOST = 30.0


def calibrate(denoiser: Denoiser, n_rows: int, rng: np.random.Generator) -> list[Floats]:
    """For each field, factors on its classes' chances that give them their real shares."""
    layout = denoiser.plan.layout
    boosts = [np.ones(len(codec.class_shares)) for codec in layout.codecs]
    draft = Draft(denoiser, boosts, {}, n_rows, rng)
    for field in draft.turns():
        forecasts = None
        if field not in layout.link_of_field:
            forecasts = list(denoiser.forecasts(draft.hidden, field))
            chances = class_chances(forecasts).cpu().numpy()
            boosts[field] = _fit_boosts(chances, layout.codecs[field].class_shares)
        draft.unmask(field, forecasts)
    return boosts


def _fit_boosts(chances: np.ndarray, shares: Floats) -> Floats:
    """Iterative proportional fitting. A class too rare to judge from these rows barely moves."""
    boosts = np.ones(len(shares), dtype=np.float32)
    wanted = shares * len(chances)
    for _ in range(10):
        expected = boosts * (1 / (chances @ boosts) @ chances)
        boosts *= (wanted + 0.5) / (expected + 0.5)
        boosts = boosts.clip(1 / _MAX_BOOST, _MAX_BOOST)
    return boosts.astype(np.float64)
