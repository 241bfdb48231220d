"""The word correlations, against dense NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from mining_job import prepare, scenes

from tagmine.mining import correlations


@pytest.mark.parametrize("seed", range(3))
def test_each_word_keeps_its_closest_keywords(seed, monkeypatch):
    monkeypatch.setattr(correlations, "RELATED", 4)
    monkeypatch.setattr(correlations, "BLOCK", 30)
    context, _ = prepare(*scenes(300, seed, spread=2, kept=0.8)[:2])
    indexed = np.random.default_rng(seed).random(len(context.words.names)) < 0.7
    words, tags = replace(context.words, indexed=indexed), context.reference.images.tags

    dense, counts = tags.toarray(), words.counts[:, None]
    cooccurrence = dense.T @ dense * np.log(300 / counts) / (counts * np.log(300))
    exemplars = np.split(words.exemplars.vectors, words.exemplars.offsets[1:-1])
    content = np.clip([[np.mean(one @ other.T) for other in exemplars] for one in exemplars], 0, 1)
    combined = (cooccurrence + content) / 2 * indexed * (1 - np.eye(len(indexed)))
    kept = (combined > 0) & (combined >= np.sort(combined, axis=1)[:, [-4]])

    rows = np.arange(2, len(indexed))
    found = correlations.correlate(rows, [tags[:100], tags[100:]], words)
    for matrix, expected in zip(found, (cooccurrence, content, combined), strict=True):
        np.testing.assert_allclose(matrix.toarray(), (expected * kept)[rows], atol=1e-5)
    assert kept[rows].any()
