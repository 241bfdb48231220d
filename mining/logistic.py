"""Logistic regression, which turns evidence into probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import expit

PENALTY = 2.0  # on the weights of standardised features


@dataclass(frozen=True)
class Logistic:
    weights: np.ndarray  # (features + 1,), the intercept last
    bounds: np.ndarray  # (2, features): the range that the weights were fitted on, and are trusted in

    def logits(self, features: list[np.ndarray]) -> np.ndarray:
        terms = zip(self.weights[:-1].tolist(), features, *self.bounds.tolist(), strict=True)
        return np.sum([weight * np.clip(x, low, high) for weight, x, low, high in terms], axis=0) + self.weights[-1]

    @classmethod
    def given(cls, *weights: float) -> "Logistic":
        return cls(np.array(weights, np.float32), np.repeat([[-np.inf], [np.inf]], len(weights) - 1, axis=1))


def fit_logistic(features: list[np.ndarray], true: np.ndarray, counts: np.ndarray) -> tuple[Logistic, float]:
    """The model and its penalised log loss, by Newton's method. Example i stands for `counts[i]` like it.

    No weight is negative, so more evidence never lowers a score. That also guards against a trap of held-out data:
    leaving an image out makes its own tags rarer. To allow either sign, give a feature and its negative.
    """
    raw = np.stack(features).astype(np.float64)
    mean, spread = raw.mean(axis=1), np.maximum(raw.std(axis=1), 1e-3)
    design = np.vstack([(raw - mean[:, None]) / spread[:, None], np.ones(len(true))])
    penalty = np.append(np.full(len(raw), PENALTY), 0.01)

    def loss_of(weights: np.ndarray) -> float:
        logits = weights @ design
        return float(counts @ (np.logaddexp(0, logits) - true * logits) + penalty @ weights**2 / 2)

    weights = np.append(np.zeros(len(raw)), np.log((counts @ true + 1) / (counts @ ~true + 1)))
    loss = loss_of(weights)
    for _ in range(50):
        chance = expit(weights @ design)
        gradient = design @ (counts * (chance - true)) + penalty * weights
        root = np.linalg.cholesky((design * (counts * chance * (1 - chance))) @ design.T + np.diag(penalty))
        goal = root.T @ weights - np.linalg.solve(root, gradient)
        step = weights - lsq_linear(root.T, goal, (np.append(np.zeros(len(raw)), -np.inf), np.inf), "bvls").x
        if gradient @ step < 1e-3:
            break
        while (lower := loss_of(weights - step)) > loss:
            step /= 2
        weights, loss = weights - step, lower
    slopes = weights[:-1] / spread
    fitted = np.append(slopes, weights[-1] - slopes @ mean).astype(np.float32)
    return Logistic(fitted, np.stack([raw.min(axis=1), raw.max(axis=1)])), loss
