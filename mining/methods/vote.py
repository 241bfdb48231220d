"""The baseline."""

import numpy as np
from scipy import sparse

from ...store.images import Images
from ..method import Context, Fitted, Scores

NEAREST = 10


class Vote:
    together = None

    def fit(self, context: Context) -> Fitted:
        return Fitted()

    def score(self, targets: Images, context: Context, fitted: Fitted) -> Scores:
        keys, _ = context.reference.search(targets, NEAREST)
        found = keys >= 0
        distinct, columns = np.unique(keys[found], return_inverse=True)
        rows = np.nonzero(found)[0]
        weights = sparse.csr_array((1 / found.sum(1)[rows], (rows, columns)), shape=(len(targets), len(distinct)))
        return Scores(weights @ context.reference.gather(distinct).tags)
