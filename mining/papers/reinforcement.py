"""Reinforces the image relations (Eq. 11 to 14) on the sparse graph of some targets and their neighbours."""

import numpy as np
from scipy import sparse

from ..neighbours import InMemory
from ..ranking import unit_sums
from .relations import Related, kernel, links

FAINT = 0.002  # a smaller share of a row is dropped, which bounds a row at 500 entries


class Graphs:
    """Links each target to its nearest among the targets, and each neighbour to its nearest among the neighbours."""

    def __init__(self, near: Related) -> None:
        self.near = near
        self.target_links = links(InMemory(near.queries), near.queries)

    def targets(self, width: float) -> sparse.csr_array:
        return _graph(self.near.queries.keys, *self.target_links, self.near.distances[:, :1], width)

    def neighbours(self, width: float) -> sparse.csr_array:
        keys, distances = self.near.neighbour_links
        return _graph(self.near.images.keys, keys, distances, distances[:, :1], width)


def _graph(
    nodes: np.ndarray, keys: np.ndarray, distances: np.ndarray, own: np.ndarray, width: float
) -> sparse.csr_array:
    """Returns the (nodes, nodes) weights of the links that stay among `nodes`, with rows that sum to 1.

    An image stands as far from itself as from its nearest reference image: at 0, its loop would take all the weight.
    """
    own = np.nan_to_num(own, posinf=0)
    keys = np.hstack([nodes[:, None], keys])
    inside = np.isin(keys, nodes)
    weights = kernel(np.where(inside, np.hstack([own, np.maximum(distances, own)]), np.inf), width)
    order = np.argsort(nodes)
    columns = order[np.searchsorted(nodes, keys[inside], sorter=order)]
    return sparse.csr_array((weights[inside], (np.nonzero(inside)[0], columns)), shape=(len(nodes), len(nodes)))


def reinforce(s_s: sparse.csr_array, s_t: sparse.csr_array, s_st: sparse.csr_array, alpha: float) -> sparse.csr_array:
    """Returns the (targets, reference images) relation S_st after one sweep of Eq. 11 to 13.

    Here s stands for the targets and t for the reference images. Rows sum to 1, or the products would diverge. S_ts is
    S_st transposed and scaled, so Eq. 14 would only repeat Eq. 13.
    """
    s_ts = unit_sums(s_st.T.tocsr())

    def through_t(rows: sparse.csr_array) -> sparse.csr_array:
        """Returns rows @ Eq. 11, multiplied out from the left so that no product has a row for each reference image."""
        return _pruned(sparse.csr_array(alpha * (rows @ s_t) + (1 - alpha) * (_pruned(rows @ s_ts @ s_s) @ s_st)))

    new_s = _pruned(alpha * s_s + (1 - alpha) * (through_t(s_st) @ s_ts))
    return _pruned(sparse.csr_array(alpha * s_st + (1 - alpha) * through_t(_pruned(new_s @ s_st))))


def _pruned(matrix: sparse.csr_array) -> sparse.csr_array:
    matrix = unit_sums(matrix)
    matrix.data[matrix.data < FAINT] = 0
    matrix.eliminate_zeros()
    return unit_sums(matrix)
