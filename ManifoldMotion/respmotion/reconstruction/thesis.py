"""The thesis's methods, each a choice of cost, kernel, sparsification and arrangement."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist

from respmotion.errors import InputError
from respmotion.manifold import kernels
from respmotion.manifold.correspondence import nearest_in_one_space, propagate
from respmotion.manifold.costs import laplacian_cost, lle_cost
from respmotion.manifold.distances import squared_distances
from respmotion.manifold.embedding import embed_jointly
from respmotion.manifold.icp import align_points
from respmotion.manifold.information import mutual_information
from respmotion.parallel import each
from respmotion.reconstruction.deformed import RegisteredPosition, registration_kernel
from respmotion.reconstruction.result import Embedding
from respmotion.settings.reconstruct import AlignSettings
from respmotion.states.features import binned_plane
from respmotion.values import SliceScan

MOST_SAMPLES = 1000  # a position: the work grows with the fourth power
type Matched = tuple[list[np.ndarray], list[Embedding]]


@dataclass(frozen=True)
class Datasets:
    """A scan as the methods see it: one dataset a position."""

    scan: SliceScan
    images: Sequence[np.ndarray]
    depths: Sequence[np.ndarray]
    navigator: np.ndarray | None

    def __len__(self) -> int:
        return len(self.images)

    def points(self, p: int) -> np.ndarray:
        return self.images[p].reshape(len(self.images[p]), -1)

    def comparable(self, p: int, q: int) -> bool:
        return self.scan.positions[p].stack == self.scan.positions[q].stack

    @cached_property
    def squared(self) -> list[np.ndarray]:
        return each(lambda p: squared_distances(self.points(p)), range(len(self)))

    @cached_property
    def descriptors(self) -> list[np.ndarray]:
        length = min(int(np.median(self.scan.counts)), 100)
        return each(lambda squared: kernels.graph_descriptors(squared, length), self.squared)

    @cached_property
    def registered(self) -> list[RegisteredPosition]:
        def register(p: int) -> RegisteredPosition:
            plane = binned_plane(self.scan.positions[p])
            return RegisteredPosition(self.images[p], plane, int(self.depths[p].argmin()))

        return each(register, range(len(self)), "Registering slices")

    def embedding(self, members: Sequence[int], points: Sequence[np.ndarray]) -> Embedding:
        return Embedding(np.concatenate([self.scan.positions[p].frames for p in members]), np.vstack(points))


def by_descriptors(data: Datasets, p: int, q: int, sigma: float) -> np.ndarray:
    return kernels.descriptor_kernel(data.descriptors[p], data.descriptors[q], sigma)


def by_images(data: Datasets, p: int, q: int, sigma: float) -> np.ndarray:
    """Slices of different orientation cannot be compared as images; their graphs can."""
    if not data.comparable(p, q):
        return by_descriptors(data, p, q, RECIPES["sam"].sigma)
    return kernels.image_kernel(data.points(p), data.points(q), sigma)


def by_registration(data: Datasets, p: int, q: int, sigma: float) -> np.ndarray:
    if not data.comparable(p, q):
        return by_images(data, p, q, sigma)
    return registration_kernel(data.registered[p], data.registered[q], sigma)


@dataclass(frozen=True)
class Recipe:
    arrange: Callable[[Datasets, "Recipe"], Matched]
    cost: Callable[[np.ndarray, int], np.ndarray] = lle_cost
    kernel: Callable[[Datasets, int, int, float], np.ndarray] = by_images
    sparsify: Callable[[np.ndarray], kernels.Links] = kernels.one_to_one
    mu: float = 0.144
    sigma: float = 0.5
    dimensions: int = 3
    neighbour_share: float = 0.7

    def costs(self, data: Datasets) -> list[np.ndarray]:
        def cost(squared: np.ndarray) -> np.ndarray:
            return self.cost(
                squared, min(max(round(self.neighbour_share * len(squared)), 2), len(squared) - 1)
            )

        return each(cost, data.squared, "Learning manifolds")

    def links(self, data: Datasets, pairs: list[tuple[int, int]]) -> list[kernels.Links]:
        # Computed once, before the threads share them.
        assert data.descriptors and (self.kernel is not by_registration or data.registered)
        return each(
            lambda pair: self.sparsify(self.kernel(data, *pair, self.sigma)), pairs, "Matching slices"
        )


def _all_at_once(data: Datasets, recipe: Recipe) -> Matched:
    pairs = list(combinations(range(len(data)), 2))
    links = dict(zip(pairs, recipe.links(data, pairs)))
    points = embed_jointly(recipe.costs(data), links, recipe.mu, recipe.dimensions)
    return nearest_in_one_space(points), [data.embedding(range(len(data)), points)]


def _in_groups(data: Datasets, recipe: Recipe) -> Matched:
    costs, links = recipe.costs(data), recipe.links(data, [(p, p + 1) for p in range(len(data) - 1)])

    def embed(p: int) -> list[np.ndarray]:
        return embed_jointly(costs[p : p + 2], {(0, 1): links[p]}, recipe.mu, recipe.dimensions)

    groups = each(embed, range(len(links)), "Embedding")
    embeddings = [data.embedding((p, p + 1), group) for p, group in enumerate(groups)]
    return propagate([cdist(*group) for group in groups]), embeddings


def _in_two_steps(data: Datasets, recipe: Recipe) -> Matched:
    dimensions = min(recipe.dimensions, data.scan.counts.min() - 1)
    separate = [embed_jointly([cost], {}, 0, dimensions)[0] for cost in recipe.costs(data)]
    exhales, middle = [int(depth.argmin()) for depth in data.depths], len(data) // 2
    points = [align_points(own, separate[middle], at, exhales[middle]) for own, at in zip(separate, exhales)]
    return nearest_in_one_space(points), [data.embedding(range(len(data)), points)]


def _by_information(data: Datasets, recipe: Recipe) -> Matched:
    def unlike(p: int) -> np.ndarray:
        if not data.comparable(p, p + 1):
            return -by_images(data, p, p + 1, recipe.sigma)
        return -mutual_information(data.points(p), data.points(p + 1))

    return propagate(each(unlike, range(len(data) - 1), "Matching slices")), []


def _by_navigator(data: Datasets, _: Recipe) -> Matched:
    if data.navigator is None:
        raise InputError("--method pbnav needs --navigator")
    points = [data.navigator[position.frames, None] for position in data.scan.positions]
    return nearest_in_one_space(points), [data.embedding(range(len(data)), points)]


# The thesis gives mu for sam, sga-sim and sga-reg. The others are from a sweep on the simulator.
RECIPES = {
    "sam": Recipe(
        _all_at_once, kernel=by_descriptors, mu=1e-5, sigma=0.15, dimensions=4, neighbour_share=0.3
    ),
    "sga-sim": Recipe(_in_groups),
    "sga-reg": Recipe(_in_groups, kernel=by_registration),
    "sga-nn": Recipe(_in_groups, sparsify=kernels.nearest_neighbour, mu=0.01),
    "sga-lem": Recipe(_in_groups, cost=laplacian_cost, mu=100),
    "full": Recipe(_all_at_once, mu=0.01),
    "jmr": Recipe(_all_at_once, cost=laplacian_cost, sparsify=kernels.orthogonalised, mu=1),
    "icp": Recipe(_in_two_steps),
    "imbased": Recipe(_by_information),
    "pbnav": Recipe(_by_navigator),
}


def match_slices(data: Datasets, settings: AlignSettings) -> Matched:
    if data.scan.counts.max() > MOST_SAMPLES and settings.method != "pbnav":
        raise InputError(f"--method {settings.method} takes at most {MOST_SAMPLES} samples a position")
    given = {name: getattr(settings, name) for name in ("mu", "sigma", "dimensions", "neighbour_share")}
    recipe = replace(RECIPES[settings.method], **{name: v for name, v in given.items() if v is not None})
    lone = len(data) == 1 and settings.method != "pbnav"
    return (_all_at_once if lone else recipe.arrange)(data, recipe)
