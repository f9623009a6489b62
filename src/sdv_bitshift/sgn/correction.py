"""Correct the source's prediction of each row's label by the representative rows."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from sdv_bitshift.arrays import Floats
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.sgn.targets import is_number, slopes

# Priors: a prediction is trusted about as it is, while the label's shares may change freely.
_TRUST_VARIANCE = 0.1
_INTERCEPT_VARIANCE = 4.0


@dataclass(eq=False)
class Correction(Saved, kind="label correction"):
    """A linear or softmax model over the source's predictions and the features.

    ``predictions`` are ``(n_predictions, n_rows, n_outputs)``, and ``features`` are
    ``(n_rows, n_features)``. Without evidence, it is the mean prediction.
    """

    trust: Floats
    coefficients: Floats
    """``(1 + n_features, n_outputs)``, the intercepts first."""

    @classmethod
    def learn(cls, predictions: Floats, features: Floats, targets: Floats) -> Correction:
        """``targets`` are the indicators of classes, or one column of numbers."""
        noise = None
        if is_number(targets):
            noise = float(np.var(targets - predictions.mean(axis=0))) + 1e-6
        variances = np.append(_INTERCEPT_VARIANCE, np.zeros(features.shape[1]))
        plain = cls._fit(predictions, features, targets, noise, variances)
        if not features.shape[1]:
            return plain
        gradients, curvatures = slopes(plain(predictions, features), targets)
        if noise is not None:
            noise = float((gradients**2).mean()) + 1e-6
            gradients, curvatures = gradients / noise, curvatures / noise
        # Empirical Bayes: each coefficient may vary as much as its gradient exceeds chance.
        information = (features**2).T @ curvatures + 1
        scores = ((features.T @ gradients) ** 2).sum(axis=1) / information.sum(axis=1)
        # Chance gives a score of 1, and the more features there are, the more exceed that.
        caution = max(np.log(len(scores) + 1) - 0.5, 2)
        variances[1:] = (scores - caution).clip(min=0) / information.mean(axis=1)
        return cls._fit(predictions, features, targets, noise, variances)

    def __call__(self, predictions: Floats, features: Floats) -> Floats:
        linear = self.coefficients[0] + features @ self.coefficients[1:]
        return np.tensordot(self.trust, predictions, 1) + linear

    @classmethod
    def _fit(
        cls,
        predictions: Floats,
        features: Floats,
        targets: Floats,
        noise: float | None,
        variances: Floats,
    ) -> Correction:
        n_predictions, spreads = len(predictions), np.sqrt(variances)[:, None]

        def model(point: Floats) -> Correction:
            trust = 1 / n_predictions + point[:n_predictions] * _TRUST_VARIANCE**0.5
            return cls(trust, point[n_predictions:].reshape(len(spreads), -1) * spreads)

        def cost(point: Floats) -> tuple[float, Floats]:
            outputs = model(point)(predictions, features)
            if noise is None:
                surprises = -log_softmax(outputs, axis=1)
                misfit, errors = (surprises * targets).sum(), np.exp(-surprises) - targets
            else:
                errors = (outputs - targets) / noise
                misfit = (errors * (outputs - targets)).sum() / 2
            of_trust = np.tensordot(predictions, errors, 2) * _TRUST_VARIANCE**0.5
            of_rest = np.vstack([errors.sum(axis=0), features.T @ errors]) * spreads
            return misfit + point @ point / 2, np.append(of_trust, of_rest) + point

        start = np.zeros(n_predictions + len(spreads) * targets.shape[1])
        return model(minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 50}).x)
