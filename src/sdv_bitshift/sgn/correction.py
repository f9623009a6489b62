"""Correct the source's opinion of each row's label by the representative rows."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from sdv_bitshift.arrays import Floats
from sdv_bitshift.saving.plain import Saved

_OPINION_VARIANCE = 0.1
_INTERCEPT_VARIANCE = 4.0


@dataclass(eq=False)
class Correction(Saved, kind="label correction"):
    """A linear or softmax model over the source's opinions and the features.

    ``opinions`` are ``(n_opinions, n_rows, n_outputs)`` and ``features`` ``(n_rows, n_features)``.
    Without evidence, it is the mean opinion.
    """

    trust: Floats
    coefficients: Floats
    """``(1 + n_features, n_outputs)``, the intercepts first."""

    @classmethod
    def learn(cls, opinions: Floats, features: Floats, targets: Floats) -> "Correction":
        """``targets`` are the indicators of classes, or one column of numbers."""
        noise = None
        if targets.shape[1] == 1:
            noise = float(np.var(targets - opinions.mean(axis=0))) + 1e-6
        variances = np.append(_INTERCEPT_VARIANCE, np.zeros(features.shape[1]))
        plain = cls._fit(opinions, features, targets, noise, variances)
        outputs = plain(opinions, features)
        if noise is None:
            chances = softmax(outputs, axis=1)
            gradients, curvatures = targets - chances, chances * (1 - chances)
        else:
            noise = float(((targets - outputs) ** 2).mean()) + 1e-6
            gradients, curvatures = (targets - outputs) / noise, np.full_like(outputs, 1 / noise)
        # Empirical Bayes: each coefficient may vary as much as its gradient exceeds chance.
        information = (features**2).T @ curvatures + 1
        scores = ((features.T @ gradients) ** 2).sum(axis=1) / information.sum(axis=1)
        # Chance gives a score of 1, and the more features there are, the more exceed that.
        caution = max(np.log(len(scores) + 1) - 0.5, 2)
        variances[1:] = (scores - caution).clip(min=0) / information.mean(axis=1)
        return cls._fit(opinions, features, targets, noise, variances)

    def __call__(self, opinions: Floats, features: Floats) -> Floats:
        linear = self.coefficients[0] + features @ self.coefficients[1:]
        return np.tensordot(self.trust, opinions, 1) + linear

    @classmethod
    def _fit(
        cls,
        opinions: Floats,
        features: Floats,
        targets: Floats,
        noise: float | None,
        variances: Floats,
    ) -> "Correction":
        n_opinions, spreads = len(opinions), np.sqrt(variances)[:, None]

        def model(point: Floats) -> "Correction":
            trust = 1 / n_opinions + point[:n_opinions] * _OPINION_VARIANCE**0.5
            return cls(trust, point[n_opinions:].reshape(len(spreads), -1) * spreads)

        def cost(point: Floats) -> tuple[float, Floats]:
            outputs = model(point)(opinions, features)
            if noise is None:
                surprises = -log_softmax(outputs, axis=1)
                misfit, slopes = (surprises * targets).sum(), np.exp(-surprises) - targets
            else:
                slopes = (outputs - targets) / noise
                misfit = (slopes * (outputs - targets)).sum() / 2
            of_trust = np.tensordot(opinions, slopes, 2) * _OPINION_VARIANCE**0.5
            of_rest = np.vstack([slopes.sum(axis=0), features.T @ slopes]) * spreads
            return misfit + point @ point / 2, np.append(of_trust, of_rest) + point

        start = np.zeros(n_opinions + len(spreads) * targets.shape[1])
        return model(minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 50}).x)
