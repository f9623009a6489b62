"""Bayesian model averaging over the ways in which the label may have changed.

It may follow the source's predictions, exactly or roughly. It may depend anew on a few features,
or a little on all of them. A hundred rows seldom single out one way, so each counts as much as its
evidence.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.sgn.correction import Correction, Fit, fit_correction

_CHANGE_VARIANCE = 0.5
"""Of the coefficient of a feature that has changed. From 0.25 to 1, scores hardly differ."""
_MOVED_COST = 1.0
"""In nats, of a change in a feature that has moved. Any other is one of many, and costs more."""
_MAX_CHANGES = 6
"""A hundred rows give evidence of no more."""
_HOPELESS = 3.0
"""A model whose evidence is this many nats below the best has under 5% of its weight."""
_SMOOTH_VARIANCES = 0.1, 1.0
"""Of a Gaussian process over all the features: a slight change, and a wholly new relation."""
_SMOOTH_LOG_PRIOR = -1.0
"""The two together are about as likely as no change."""
_UNCHANGED_LOG_PRIORS, _LEAST_LEEWAY = (2.0, 0.5), 0.01
"""Of a label that follows the source exactly: likely, and still about one case in three where other
columns have shifted."""
_MAX_COMPONENTS, _ROWS_PER_COMPONENT, _MAX_CENTRES = 20, 5, 200
"""The process keeps its kernel's leading components. The rows could determine no more."""


class AveragedCorrection:
    """Is called as a ``Correction`` is. ``freedom`` is its effective number of coefficients."""

    def __init__(
        self,
        predictions: Floats,
        features: Floats,
        targets: Floats,
        is_moved: Flags,
        *,
        is_shifted: bool,
    ) -> None:
        """Where a feature ``is_moved``, the source had to extrapolate, so a change is likely."""
        self._centres = features[:: -(-len(features) // _MAX_CENTRES)]
        distances = cdist(self._centres, self._centres, "sqeuclidean")
        self._width = distances.mean() or 1.0
        sizes, vectors = np.linalg.eigh(np.exp(-distances / self._width))
        leading = np.argsort(-sizes)[: min(_MAX_COMPONENTS, len(features) // _ROWS_PER_COMPONENT)]
        self._components = vectors[:, leading] / np.sqrt(sizes[leading].clip(min=1e-6))
        correct = partial(fit_correction, predictions, self._extended(features), targets)
        fits = [
            found
            for trust in np.eye(len(predictions))
            for found in _fits(
                partial(correct, prior_trust=trust),
                features,
                len(leading),
                is_moved,
                is_shifted=is_shifted,
            )
        ]
        weights = softmax([found.evidence for found in fits])
        self.freedom = float(weights @ [found.freedom for found in fits])
        self._mean = Correction(
            weights @ np.array([found.correction.trust for found in fits]),
            np.tensordot(weights, np.array([found.correction.coefficients for found in fits]), 1),
        )

    def __call__(self, predictions: Floats, features: Floats) -> Floats:
        return self._mean(predictions, self._extended(features))

    def _extended(self, features: Floats) -> Floats:
        """The features, and then Nyström features of the Gaussian kernel."""
        centres = self._centres
        distances = (features**2).sum(axis=1)[:, None] - 2 * features @ centres.T
        kernel = np.exp(-(distances + (centres**2).sum(axis=1)) / self._width)
        return np.hstack([features, kernel @ self._components])


def _fits(
    correct: Callable[..., Fit],
    features: Floats,
    n_smooth: int,
    is_moved: Flags,
    *,
    is_shifted: bool,
) -> list[Fit]:
    """One for each way in which the label may have changed, with its prior in its evidence."""

    def fit(variances: Floats, log_prior: float, leeway: float = 1) -> Fit:
        found = correct(variances, leeway=leeway)
        return found._replace(evidence=found.evidence + log_prior)

    n_features = features.shape[1]
    variances = np.zeros(n_features + n_smooth)
    is_smooth = np.arange(len(variances)) >= n_features
    fits = [fit(is_smooth * variance, _SMOOTH_LOG_PRIOR) for variance in _SMOOTH_VARIANCES]
    fits.append(fit(variances, _UNCHANGED_LOG_PRIORS[is_shifted], leeway=_LEAST_LEEWAY))
    fits.append(fit(variances, 0))
    costs = np.where(is_moved, _MOVED_COST, np.log(max(n_features, 1)))
    for _ in range(min(_MAX_CHANGES, n_features)):
        gains = _log_bayes_factors(features, fits[-1])
        if not (is_open := (variances[:n_features] == 0) & (gains > 0)).any():
            break
        variances[np.where(is_open, gains - costs, -np.inf).argmax()] = _CHANGE_VARIANCE
        fits.append(fit(variances, -costs @ (variances[:n_features] > 0)))
        if fits[-1].evidence < max(found.evidence for found in fits) - _HOPELESS:
            break
    return fits


def _log_bayes_factors(features: Floats, fit: Fit) -> Floats:
    """For adding each feature to the fit, from the slope and curvature of the likelihood there."""
    centred = features - np.average(features, axis=0, weights=fit.curvatures.sum(axis=1) + 1e-12)
    information = (centred**2).T @ fit.curvatures
    gains = (centred.T @ fit.gradients) ** 2 / (information + 1 / _CHANGE_VARIANCE)
    return (gains - np.log1p(information * _CHANGE_VARIANCE)).sum(axis=1) / 2
