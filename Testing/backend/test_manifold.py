from dataclasses import replace
from itertools import combinations, pairwise, permutations

import numpy as np
import pytest
from scipy import linalg
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from sklearn.datasets import make_swiss_roll
from sklearn.manifold import locally_linear_embedding, spectral_embedding
from sklearn.metrics import mutual_info_score

from respmotion.manifold import embedding, kernels
from respmotion.manifold.correspondence import nearest_in_one_space, propagate
from respmotion.manifold.costs import laplacian_cost, lle_cost
from respmotion.manifold.distances import intrinsic_dimension, squared_distances
from respmotion.manifold.embedding import embed_jointly
from respmotion.manifold.icp import align_points
from respmotion.manifold.information import mutual_information
from respmotion.manifold.waveform import _Model


def same_up_to_sign(a, b, tolerance=1e-4):
    cosines = (a * b).sum(0) / np.linalg.norm(a, axis=0) / np.linalg.norm(b, axis=0)
    return np.allclose(abs(cosines), 1, atol=tolerance)


def views(count, samples, seed=0):
    """Unrelated pictures of the same skewed states, each in its own order."""
    rng = np.random.default_rng(seed)
    states = [rng.permutation(np.linspace(0, 1, samples) ** 2) for _ in range(count)]
    return states, [
        np.column_stack([np.cos(2 * s), np.sin(2 * s)]) @ linalg.orth(rng.normal(size=(9, 2))).T
        for s in states
    ]


@pytest.mark.parametrize("count", [150, 600])
def test_lle_agrees_with_scikit_learn(count):
    points = make_swiss_roll(count, noise=0.1, random_state=0)[0]
    theirs = locally_linear_embedding(points, n_neighbors=12, n_components=2, eigen_solver="dense")[0]
    ours = embed_jointly([lle_cost(squared_distances(points), 12)], {}, 0, 2)[0]
    assert same_up_to_sign(ours, theirs)
    assert ours.T @ ours / count == pytest.approx(np.eye(2), abs=1e-6)


def test_laplacian_eigenmaps_agree_with_scikit_learn():
    cost = laplacian_cost(squared_distances(make_swiss_roll(150, random_state=0)[0]), 10)
    theirs = spectral_embedding(
        np.diag(np.diag(cost)) - cost, n_components=2, norm_laplacian=False, random_state=0
    )
    assert same_up_to_sign(embed_jointly([cost], {}, 0, 2)[0], theirs)


def test_distances_survive_a_large_common_mean():
    a, b = (np.random.default_rng(0).normal(3000, 1, (2, 5, 4000))).astype(np.float32)
    assert squared_distances(a, b) == pytest.approx(cdist(a, b, "sqeuclidean"), rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_one_to_one_matching_is_the_best_of_all(seed):
    kernel = np.random.default_rng(seed).random((4, 5))
    best = max(kernel[range(4), columns].sum() for columns in permutations(range(5), 4))
    assert kernels.one_to_one(kernel).weights.sum() == pytest.approx(best)


@pytest.mark.parametrize("exact_points", [4000, 90])
def test_self_aligning_manifolds_match_views_that_share_no_feature(monkeypatch, exact_points):
    monkeypatch.setattr(embedding, "_EXACT_POINTS", exact_points)
    states, data = views(3, 60)
    squared = [squared_distances(points) for points in data]
    described = [kernels.graph_descriptors(s, 60) for s in squared]
    links = {
        (p, q): kernels.one_to_one(kernels.descriptor_kernel(described[p], described[q], 0.15))
        for p, q in combinations(range(3), 2)
    }
    table = nearest_in_one_space(embed_jointly([lle_cost(s, 18) for s in squared], links, 1e-3, 2))[0]
    assert abs(states[2][table[:, 2]] - states[0]).max() < 0.01


def test_the_joint_embedding_minimises_the_cost_of_equation_4_9():
    rng = np.random.default_rng(0)
    costs = [lle_cost(squared_distances(rng.normal(size=(n, 5))), 6) for n in (12, 9)]
    kernel = rng.random((12, 9))
    links = kernels.Links(*np.nonzero(kernel), kernel.ravel())
    a, b = embed_jointly(costs, {(0, 1): links}, 0.3, 2)
    reached = (
        np.trace(a.T @ costs[0] @ a + b.T @ costs[1] @ b) + 0.3 * (kernel * cdist(a, b, "sqeuclidean")).sum()
    )
    coupling = np.block([[np.diag(kernel.sum(1)), -kernel], [-kernel.T, np.diag(kernel.sum(0))]])
    centred = linalg.null_space(linalg.block_diag(np.ones(12), np.ones(9)))
    least = np.linalg.eigvalsh(centred.T @ (linalg.block_diag(*costs) + 0.3 * coupling) @ centred)[:2]
    assert reached / 21 == pytest.approx(least.sum())


def test_propagation_follows_a_chain_both_ways():
    states, _ = views(4, 10)
    tables = propagate([abs(a[:, None] - b) for a, b in pairwise(states)])
    for own, table in zip(states, tables):
        assert all(np.array_equal(other[column], own) for other, column in zip(states, table.T))


def test_icp_undoes_flips_and_a_small_rotation():
    target = np.random.default_rng(0).normal(size=(80, 3))
    target[0] = 2
    points = Rotation.from_rotvec([0.1, -0.1, 0.05]).apply(target) * [-1, 1, -1]
    assert align_points(points, target, 0, 0) == pytest.approx(target, abs=1e-9)


def test_mutual_information_agrees_with_scikit_learn():
    a, b = np.random.default_rng(0).integers(0, 4, (2, 3, 500))
    b[0] = 3 - a[0]
    assert mutual_information(a, b) == pytest.approx(
        np.array([[mutual_info_score(x, y) for y in b] for x in a])
    )


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_the_intrinsic_dimension_of_a_cube_is_found(dimension):
    rng = np.random.default_rng(0)
    points = rng.random((400, dimension)) @ linalg.orth(rng.normal(size=(30, dimension))).T
    assert intrinsic_dimension(squared_distances(points)) == pytest.approx(dimension, rel=0.17)


def test_the_waveforms_slopes_are_its_derivatives():
    rng, times = np.random.default_rng(0), 0.4 * np.arange(60)
    model = _Model(times, rng.normal(size=60), np.arange(60) % 10, 0.25)
    fit = model.start(4.0, 1.0)
    fit = replace(fit, parameters=fit.parameters + rng.normal(0, 0.1, len(fit.parameters)))
    step = rng.normal(0, 1e-7, len(fit.parameters))
    residuals, slopes = model.linearised(fit)
    after = model.linearised(replace(fit, parameters=fit.parameters + step))[0]
    assert residuals - after == pytest.approx(slopes @ step, abs=1e-10)
