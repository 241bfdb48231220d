"""Each method against a few lines of dense NumPy. The reference is so small that every image is a neighbour."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from mining_job import as_images, prepare
from scipy.optimize import minimize

from tagmine.mining.method import Fitted
from tagmine.mining.papers import compact_graph, reinforcement
from tagmine.mining.registry import make_method
from tagmine.mining.settings import MiningSettings

N, QUERIES, WIDTH = 19, 5, 0.2
CHOICES = {"scale": 1, "width": WIDTH, "reach": 2, "alpha": 0.3, "strength": 1, "beta": 0.3, "rounds": 2}


def rows(matrix):
    return matrix / np.maximum(matrix.sum(-1, keepdims=True), 1e-30)


class World:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        terms = [list(rng.choice(list("abcdefgh"), rng.integers(1, 5), replace=False)) for _ in range(N)]
        self.context, self.vocabulary = prepare(rng.normal(size=(N, 8)), terms, list("abcdefgh"))
        self.targets = as_images(rng.normal(size=(QUERIES, 8)), None, self.vocabulary, first_key=100)
        self.x = self.context.reference.images.vectors.astype(float)
        self.y = self.context.reference.images.tags.toarray().astype(float)
        self.q = self.targets.vectors.astype(float)
        self.d = 1 - self.q @ self.x.T
        self.s = rows(np.exp(-self.d / WIDTH))  # Eq. 10
        self.prior = self.y.mean(0)
        self.idf = np.log(1 / self.prior)
        self.bernoulli = (7.33 * N * self.y + self.y.sum(0)) / (7.33 * N + N)  # Eq. 21
        self.multinomial = 0.9 * rows(self.y) + 0.1 * rows(self.y.sum(0))

    def run(self, method, arrays=None, choices=None, **switches):
        settings = MiningSettings(method=method, top_k=3, **switches)
        fitted = Fitted(choices=CHOICES | (choices or {}), arrays=arrays or {})
        self.result = make_method(settings).score(self.targets, replace(self.context, settings=settings), fitted)
        return self.result.scores.toarray()

    def kept(self):
        """The weights under the 0.8 cut."""
        best = np.where(self.d >= 0.2 * self.d.max(1, keepdims=True), self.d, 9).min(1, keepdims=True)
        d = np.maximum(self.d, best)
        kept = (np.exp(-d / 2) >= 0.8 * np.exp(-best / 2)) | (self.d <= np.sort(self.d)[:, 4:5])
        return rows(kept * np.exp(-d / WIDTH))

    def reinforced(self):
        def graph(d, own):
            return rows(np.exp(-np.maximum(d, own[:, None]) / WIDTH))

        among = 1 - self.x @ self.x.T
        s_t, s_s = graph(among, np.sort(among)[:, 1]), graph(1 - self.q @ self.q.T, self.d.min(1))
        s_st, s_ts = self.s, rows(self.s.T)
        s_t = 0.3 * s_t + 0.7 * s_ts @ s_s @ s_st
        s_s = 0.3 * s_s + 0.7 * s_st @ s_t @ s_ts
        return 0.3 * s_st + 0.7 * s_s @ s_st @ s_t

    def progressive(self, s):
        scores = np.zeros((QUERIES, self.y.shape[1]))
        for query, weights in enumerate(s):
            marginal, order = weights @ self.bernoulli, []
            for _ in range(3):
                order.append(next(w for w in np.argsort(-weights @ self.bernoulli) if w not in order))
                weights = weights * self.bernoulli[:, order[-1]]
            scores[query, order + [w for w in np.argsort(-marginal) if w not in order]] = np.sort(marginal)[::-1]
        return scores

    def refined(self, t, relation):
        s_ww = rows(relation.toarray())
        return np.minimum(0.3 * (0.3 * t @ s_ww + 0.7 * t) @ s_ww + 0.7 * t, 1)


@pytest.fixture(params=range(2))
def w(request, monkeypatch):
    monkeypatch.setattr(reinforcement, "FAINT", 0)
    return World(request.param)


def close(found, expected, within=1e-4):
    assert expected.max() > 0.01
    np.testing.assert_allclose(found, expected, atol=within)


def test_vote(w):
    close(w.run("vote"), w.y[np.argsort(w.d)[:, :10]].mean(1))


def test_search_mine(w):
    assert (w.kept() == 0).any()
    close(w.run("search-mine"), w.kept() @ w.y)


def test_graph_patterns(w):
    sets = [frozenset(np.flatnonzero(row)) for row in w.y]
    for found, weights in zip(w.run("graph-patterns"), w.kept(), strict=True):
        interest = {}
        for a, b in itertools.combinations(np.flatnonzero(weights), 2):
            if pattern := sets[a] & sets[b]:
                support = weights @ [pattern <= own for own in sets]
                lift = support / w.prior[list(pattern)].min()
                interest[pattern] = support * np.log(lift) * (lift >= 2)
        earned = np.array([sum(v for p, v in interest.items() if word in p) for word in range(len(found))])
        close(found, weights @ w.y * (1 + earned / max(sum(interest.values()), 1e-30)) / 2)


def test_seeded(w):
    w.targets = as_images(w.q, [["a"], ["b", "c"], [], ["d"], []], w.vocabulary, first_key=100)
    own = w.targets.tags.toarray()
    mined = rows(w.s * (1 + own * w.idf @ w.y.T) ** 2) @ w.y
    close(w.run("seeded"), 1 - (1 - mined) * (1 - own / 2))


def test_salient_phrases(w):
    weights = np.array([-1, 0.8, 0.3, 0.5, 0.1, 0.7, -0.4, 0.2])
    holders, tf, captions = w.y.sum(0), w.s @ w.y, w.y * w.idf
    captions /= np.linalg.norm(captions, axis=1, keepdims=True)
    alike = [np.sqrt((captions[held > 0] @ captions[held > 0].T).mean()) for held in w.y.T]
    share = w.y.T @ w.y / holders[:, None]
    overlap = -(share * np.log(share + 1e-30)).sum(1)
    properties = [1, np.log(tf), np.log(w.idf), tf * w.idf, 1, np.array(alike), np.log1p(overlap), np.log(holders)]
    salience = sum(weight * value for weight, value in zip(weights, properties, strict=True))
    close(w.run("salient-phrases", {"salience": weights}), 1 / (1 + np.exp(-salience)))


def test_random_walk(w):
    for found, start in zip(w.run("random-walk"), w.s, strict=True):
        step = rows(np.exp((w.x @ w.x.T) / WIDTH) * start * (w.y * w.idf @ w.y.T) * (1 - np.eye(N)))
        mass, walks = np.zeros(N), start
        for k in (1, 2, 3):  # walks[i, j, ...] is the chance of that walk
            mass += (walks * walks ** (1 / k)).reshape(-1, N).sum(0)
            walks = walks[..., None] * step
        close(found, np.maximum(rows(mass) @ w.y - w.prior, 0))


def test_mutual_knn(w):
    among = 1 - w.x @ w.x.T + 9 * np.eye(N)
    radius, to_word = np.sort(among)[:, 3], rows(w.y * w.idf)
    mutual = (among <= radius[:, None] + 1e-6) & (among <= radius + 1e-6)
    step = rows(rows(mutual * np.exp(-among / WIDTH)) + to_word @ rows(w.y.T))
    start = rows(w.s * ((w.d <= radius) & (w.d <= np.sort(w.d)[:, 3:4]) | (w.d == w.d.min(1, keepdims=True))))
    visits = start
    for _ in range(60):
        visits = 0.4 * start + 0.6 * visits @ step
    close(w.run("mutual-knn", choices={"k": 4, "restart": 0.4}), visits @ to_word)


@pytest.mark.parametrize("loop", [0, 0.5])
def test_compact_graph(w, loop, monkeypatch):
    monkeypatch.setattr(compact_graph, "K", 3)
    points = np.vstack([w.q, w.x])
    z, errors = np.zeros((len(points), len(points))), np.full(len(points), np.inf)
    simplex = {"bounds": [(0, 1)] * 3, "constraints": {"type": "eq", "fun": lambda v: v.sum() - 1}, "tol": 1e-12}
    for members in np.argsort(-points @ points.T)[:, :4]:
        for point in members:
            others = members[members != point]
            gram = (points[others] - points[point]) @ (points[others] - points[point]).T
            gram += 0.03 * gram.diagonal().mean() * np.eye(3)
            best = minimize(lambda v, gram=gram: v @ gram @ v, np.ones(3) / 3, **simplex)
            if best.fun < errors[point]:
                errors[point], z[point] = best.fun, np.bincount(others, best.x, len(points))
    z = (1 - loop) * z + loop * np.eye(len(z))
    affinity = z / np.maximum(z.sum(0), 1e-30) @ z.T
    a = np.r_[np.full(QUERIES, 0.99), np.zeros(N)]
    y = np.block([[np.zeros((w.y.shape[1], QUERIES)), w.y.T], [np.ones(QUERIES), np.zeros(N)]])
    f = y
    for _ in range(3000):
        f = f @ affinity * a + y * (1 - a)
    close(w.run("compact-graph", {"nearest": np.array([2.0])}, {"loop": loop}), f[:-1, :QUERIES].T, 1e-3)
    close(w.result.outliers, f[-1, :QUERIES], 1e-3)


def test_crm_and_mbrm(w):
    close(w.run("crm"), w.s @ w.multinomial)
    close(w.run("mbrm"), w.s @ w.bernoulli)


def test_clp(w):
    order = np.argsort(w.prior, kind="stable")
    covered = w.s @ ((1 - 0.8 ** np.cumsum(w.y[:, order], axis=1)) / 0.2)
    close(w.run("clp")[:, order], 0.88 * np.diff(covered, prepend=0) + 0.12 * w.prior[order])


def test_cmrm_and_clm(w):
    arrays = {"centres": np.eye(8, dtype=np.float32), "prior": rows(np.arange(1.0, 9))}
    own, blobs = (vectors >= np.sort(vectors)[:, -2:-1] for vectors in (w.q, w.x))
    weights = rows(np.prod((0.1 * rows(blobs) + 0.9 * arrays["prior"]) ** own[:, None], axis=2))
    close(w.run("cmrm", arrays), weights @ w.multinomial)
    language = weights @ w.multinomial
    for _ in range(3):
        language = rows(weights * np.prod(language[:, None] ** rows(w.y), axis=2)) @ w.multinomial
    close(w.run("clm", arrays), language)


def test_each_switch_alone(w):
    words = w.context.words
    close(w.run("mbrm", reinforce=True), w.reinforced() @ w.bernoulli)
    close(w.run("mbrm", progressive=True), w.progressive(w.s))
    assert not np.allclose(w.progressive(w.s), w.s @ w.bernoulli)
    for name, relation in {"sc": words.cooccurrence, "ccs": words.content, "both": words.combined}.items():
        close(w.run("mbrm", word_relation=name), w.refined(w.s @ w.bernoulli, relation))


def test_graph_framework(w):
    close(w.run("graph-framework"), w.refined(w.progressive(w.reinforced()), w.context.words.combined))
    close(w.run("graph-framework", reinforce=False, progressive=False, word_relation="none"), w.s @ w.bernoulli)
