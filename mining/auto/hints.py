"""What an image's own tags say of other words: "puppy" hints at "dog"."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...store.images import Images
from ..ranking import entry_rows, places, top_entries
from ..voices import Voices, scatter

HINTED = 32  # words for each tag
BLOCK = 1000  # tags counted at once


@dataclass(frozen=True)
class Hints:
    """Counts, not shares, so that an image's own part can be taken out of them."""

    taggings: np.ndarray  # (n,) each stands for the images that one voice gave the same tags
    counts: np.ndarray  # (words,) taggings that hold each word
    others: np.ndarray  # (words, HINTED) the indexed words that most often go with each
    together: np.ndarray  # (words, HINTED) how often

    @classmethod
    def count(cls, images: Images, indexed: np.ndarray, voices: Voices) -> "Hints":
        taggings, rows = np.unique(_taggings(images, voices), return_index=True)
        tags = images.tags[rows]
        by_tag, keywords = sparse.csr_array(tags.T), sparse.csr_array(tags * indexed)
        others, together = np.zeros((2, len(indexed), HINTED), np.int32)
        for start in range(0, len(indexed), BLOCK):
            pairs = by_tag[start : start + BLOCK] @ keywords
            pairs.data[(pairs.data < 2) | (pairs.indices == start + entry_rows(pairs))] = 0
            pairs.eliminate_zeros()
            pairs = top_entries(pairs, HINTED)
            row = entry_rows(pairs)
            slots = start + row, places(row)
            others[slots], together[slots] = pairs.indices, pairs.data
        return cls(taggings, tags.sum(axis=0), others, together)

    def shares(self, images: Images, voices: Voices) -> sparse.csr_array:
        """(images, words): a word's largest share of the other images that have one of an image's tags."""
        image, tag = entry_rows(images.tags), images.tags.indices
        entry, slot = np.nonzero(self.together[tag])
        if not len(entry):
            return sparse.csr_array(images.tags.shape, dtype=np.float32)
        image, tag, word = image[entry], tag[entry], self.others[tag[entry], slot]
        counted, own = np.isin(_taggings(images, voices), self.taggings)[image], images.tags[image, word]
        # Less one, because a pair that only one other image holds is not kept for every image alike.
        share = np.maximum(self.together[tag, slot] - counted * own - 1, 0) / (self.counts[tag] - counted + 1)
        order = np.argsort(-share)
        largest = order[np.unique((image * len(self.counts) + word)[order], return_index=True)[1]]
        return sparse.csr_array((share[largest], (image[largest], word[largest])), shape=images.tags.shape)


def _taggings(images: Images, voices: Voices) -> np.ndarray:
    hashes = scatter((images.tags.indices.astype(np.int64) + 1) ** 3) * 2**40
    return voices.of(images) ^ np.bincount(entry_rows(images.tags), np.floor(hashes), len(images)).astype(np.int64)
