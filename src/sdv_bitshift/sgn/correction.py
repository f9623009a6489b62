"""Correct predictions of each row's label by a few labelled rows: Bayesian regression."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from sdv_bitshift.arrays import Floats
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.sgn.targets import is_number, slopes

# Priors: a prediction is trusted about as it is, while the label's shares may change freely.
_TRUST_VARIANCE = 0.1
_INTERCEPT_VARIANCE = 4.0
_LEAST_SQUARES = 1e-4
"""Added to a number's squared errors, so that an exact fit has finite evidence."""
_ITERATIONS = 50
"""The priors make the problem well-conditioned, so more change nothing."""


@dataclass(eq=False)
class Correction(Saved, kind="label correction"):
    """A linear or softmax model over the source's predictions and the features.

    ``predictions`` are ``(n_predictions, n_rows, n_outputs)``, and ``features`` are
    ``(n_rows, n_features)``.
    """

    trust: Floats
    coefficients: Floats
    """``(1 + n_features, n_outputs)``, the intercepts first."""

    def __call__(self, predictions: Floats, features: Floats) -> Floats:
        linear = self.coefficients[0] + features @ self.coefficients[1:]
        return np.tensordot(self.trust, predictions, 1) + linear


class Fit(NamedTuple):
    correction: Correction
    evidence: float
    """The log marginal likelihood by Laplace's approximation, up to a constant of the rows."""
    freedom: float
    """The effective number of coefficients for each output."""
    gradients: Floats
    curvatures: Floats
    """With ``gradients``, the log likelihood's derivatives by each output of each row."""


def fit_correction(
    predictions: Floats,
    features: Floats,
    targets: Floats,
    variances: Floats,
    prior_trust: Floats,
    leeway: float = 1.0,
) -> Fit:
    """The posterior mode, given each feature's prior variance. A variance of 0 leaves it out.

    ``targets`` are the indicators of classes, or one column of numbers of unknown noise.
    ``leeway`` scales how far the trust and the intercepts may depart from their priors.
    """
    (n_rows, n_outputs), n_predictions = targets.shape, len(predictions)
    spreads = np.sqrt(np.append(leeway**2 * _INTERCEPT_VARIANCE, variances))
    used, trust_spread = np.flatnonzero(spreads), leeway * _TRUST_VARIANCE**0.5
    inputs = np.column_stack([np.ones(n_rows), features])[:, used] * spreads[used]

    def parts(point: Floats) -> tuple[Floats, Floats, Floats]:
        trust = prior_trust + point[:n_predictions] * trust_spread
        weights = point[n_predictions:].reshape(len(used), n_outputs)
        return trust, weights, np.tensordot(trust, predictions, 1) + inputs @ weights

    def cost(point: Floats) -> tuple[float, Floats]:
        misfit, gradients, _ = _misfit(parts(point)[2], targets)
        of_trust = np.tensordot(predictions, gradients, 2) * trust_spread
        return misfit + point @ point / 2, point - np.append(of_trust, inputs.T @ gradients)

    start = np.zeros(n_predictions + len(used) * n_outputs)
    best = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    trust, weights, outputs = parts(best.x)
    coefficients = np.zeros((len(spreads), n_outputs))
    coefficients[used] = weights * spreads[used, None]
    _, gradients, curvatures = _misfit(outputs, targets)
    # Class by class, with one class redundant. For two classes, that is the exact Hessian.
    free = max(n_outputs - 1, 1) / n_outputs
    sizes = np.linalg.eigvalsh((inputs.T * curvatures.T[:, None]) @ inputs / free)
    of_trust = np.linalg.eigvalsh(_information(predictions, outputs, curvatures)) * trust_spread**2
    evidence = -best.fun - (free * np.log1p(sizes).sum() + np.log1p(of_trust).sum()) / 2
    freedom = (sizes / (1 + sizes)).sum() / n_outputs
    return Fit(Correction(trust, coefficients), evidence, freedom, gradients, curvatures)


def _information(predictions: Floats, outputs: Floats, curvatures: Floats) -> Floats:
    """Fisher's, of the trust in each prediction, beside the intercepts."""
    centred: Floats = predictions - predictions.mean(axis=1, keepdims=True)
    if not is_number(outputs):
        curvatures = softmax(outputs, axis=1)
        centred -= (centred * curvatures).sum(axis=2, keepdims=True)
    return np.tensordot(centred * curvatures, centred, ([1, 2], [1, 2]))


def _misfit(outputs: Floats, targets: Floats) -> tuple[float, Floats, Floats]:
    """The negative log likelihood, and the gradients and curvatures as ``Fit`` has them."""
    gradients, curvatures = slopes(outputs, targets)
    if not is_number(targets):
        return -(log_softmax(outputs, axis=1) * targets).sum(), gradients, curvatures
    noise = ((gradients**2).sum() + _LEAST_SQUARES) / len(targets)
    return len(targets) / 2 * np.log(noise), gradients / noise, curvatures / noise
