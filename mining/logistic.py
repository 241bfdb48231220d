"""Fits logistic regression, which turns evidence into probabilities."""

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import expit


def fit_logistic(
    features: np.ndarray, true: np.ndarray, counts: np.ndarray, prior: np.ndarray, firmness: float, signed: bool = False
) -> np.ndarray:
    """Fits a logistic regression to (features, examples), and returns the weights followed by the intercept.

    Example i stands for `counts[i]` like it. `firmness` is the strength of an L2 penalty that is centred on `prior`.
    With few examples the weights stay near `prior`. Unless they are `signed`, none but the intercept is negative, so
    more evidence never lowers a score. That also guards against a trap of held-out data: leaving an image out makes its
    own tags rarer.
    """
    design = np.vstack([features, np.ones(len(true))], dtype=np.float64)
    least = np.append(np.full(len(features), -np.inf if signed else 0), -np.inf)

    def loss_of(weights: np.ndarray) -> float:
        logits = weights @ design
        return float(
            counts @ (np.logaddexp(0, logits) - true * logits) + firmness * np.square(weights - prior).sum() / 2
        )

    weights = prior.astype(np.float64)
    loss = loss_of(weights)
    for _ in range(50):  # Newton's method
        chance = expit(weights @ design)
        gradient = design @ (counts * (chance - true)) + firmness * (weights - prior)
        root = np.linalg.cholesky(
            (design * (counts * chance * (1 - chance))) @ design.T + firmness * np.eye(len(prior))
        )
        step = (
            weights - lsq_linear(root.T, root.T @ weights - np.linalg.solve(root, gradient), (least, np.inf), "bvls").x
        )
        if gradient @ step < 1e-2:
            break
        while (lower := loss_of(weights - step)) > loss:
            step /= 2
        weights, loss = weights - step, lower
    return weights.astype(np.float32)
