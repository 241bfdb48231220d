"""Runs CMRM on Corel5k's published blobs: the one check of the method code that needs no recomputed feature."""

import numpy as np
from scipy import sparse

from ..mining.metrics import Quality, evaluate
from ..mining.papers.blobs import blob_gains, blob_prior
from ..mining.papers.relations import kernel
from ..mining.papers.word_models import multinomial
from ..mining.ranking import top_entries
from ..sources.inputs import reading
from ..store import files
from ..store.errors import InputError


def original_cmrm(train: str, test: str) -> Quality:
    """Returns CMRM's quality on two ARFF files. Every training image is a neighbour, as in the paper."""
    (blobs, tags), (own, truth) = _read_arff(train), _read_arff(test)
    weights = kernel(-(own @ blob_gains(blobs, blob_prior(blobs)).T).toarray(), 1)
    scores = multinomial(tags, tags.sum(axis=0), len(weights.T)).expect(sparse.csr_array(weights))
    return evaluate(truth, top_entries(scores, 5), scores)


def _read_arff(location: str) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Reads (images, blobs) and (images, words) matrices from sparse ARFF, which SciPy's reader does not take."""
    with reading(location):
        lines = files.read_bytes(location).decode(errors="replace").splitlines()
    is_blob = np.array(["Cluster" in line for line in lines if line.startswith("@attribute")], bool)
    rows = [line.strip("{} ").split(",") for line in lines if line.startswith("{")]
    try:
        pairs = np.array([(row, int(cell.split()[0])) for row, cells in enumerate(rows) for cell in cells if cell])
        matrix = sparse.csr_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), shape=(len(rows), len(is_blob)))
    except ValueError, IndexError:
        raise InputError(f"{location} is not sparse ARFF") from None
    return matrix[:, is_blob], matrix[:, ~is_blob]
