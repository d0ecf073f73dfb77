"""Breathing as one waveform whose phase and depth wander, for a sweep that keeps step with it.

Each dataset then sees only part of the breath, and its offset cannot be told from breathing by any spectrum.
But the parts are parts of one curve, and they slide along it together.
"""

from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np
from scipy import linalg, ndimage

from respmotion.values import separable

# The waveform's terms after the first. Their means make it sin^4, as in Lujan et al., Med Phys 26:715 (1999).
_ORDERS = np.array([2, 3, 4])
_USUAL_SHAPE = np.array([-0.25, 0, 0, 0, 0, 0])
_SHAPE_SPREAD = np.array([0.15, 0.05, 0.02, 0.06, 0.025, 0.012])
_PHASE, _SHAPE, _GAINS = 0, 3, 4  # among the parts of the parameters

_GAIN_SPREAD = 0.12
_KNOTS_A_BREATH = 2
_DEPTH_MEMORY = 0.7  # the correlation from one knot to the next
_BASELINE_BREATHS = 4  # between its knots
_AMPLITUDES = 2.5 * 1.35 ** np.arange(9)  # in deviations within a dataset; 3 if each sees the whole breath
_START_AMPLITUDES, _START_PHASES = (1, 3, 5), 6
_FIRST_STEPS, _STEPS, _FINALISTS = 3, 8, 3
_LEAST_NOISE, _LEAST_WANDER = 0.08, 0.005
_MOST_WANDER = (0.8, 0.25, 0.1)  # of a very irregular breather
_INDEPENDENT = 0.25  # the share of the log-evidence that counts, since what the model misses is not white


@dataclass(frozen=True)
class Waveform:
    breathing: np.ndarray  # (point,): as modelled, in the units of the values
    variance: np.ndarray  # (dataset,): of its mean over each one's points, about the mean of all


@dataclass(frozen=True)
class _Fit:
    amplitude: float  # negative if the values fall on breathing in
    parameters: np.ndarray
    noise: float
    wander: np.ndarray  # deviations of the phase's steps, of the depth, and of the baseline
    cost: float = np.inf  # the negative log-evidence, but for a constant
    covariance: np.ndarray | None = None


def fit_waveform(
    times: np.ndarray, values: np.ndarray, dataset_of: np.ndarray, hz: float, rising: bool
) -> Waveform:
    """`values` (point,) follow breathing at about `hz`, on one scale, but with an unknown offset in each dataset.

    rising: whether the values are known to rise on breathing in

    Where datasets see little of the breath, a larger amplitude with less wander fits nearly as well. So the
    amplitude is tried in steps, each is weighed by its evidence, and their spread is part of the variance.
    """
    model = _Model(times, values, dataset_of, hz)
    fits = _finalists(model, rising)
    best = fits[0]
    for sizes in (
        _AMPLITUDES[abs(best.amplitude) < _AMPLITUDES],
        _AMPLITUDES[abs(best.amplitude) > _AMPLITUDES][::-1],
    ):
        fit = best
        for size in sizes:
            fits.append(fit := model.refined(model.rescaled(fit, size), _STEPS))
            if _INDEPENDENT * (fit.cost - min(other.cost for other in fits)) > 5:
                break
    costs = np.array([fit.cost for fit in fits])
    shares = np.exp(_INDEPENDENT * (costs.min() - costs))
    shares /= shares.sum()
    offsets, variances = map(np.array, zip(*map(model.offsets, fits)))
    mean = shares @ offsets
    variance = shares @ (variances / _INDEPENDENT + (offsets - mean) ** 2)
    breathing = model.breathing(fits[costs.argmin()])[0]
    breathing = model.centred(breathing) + mean[dataset_of]
    return Waveform(model.scale * breathing, model.scale**2 * variance)


def _finalists(model: "_Model", rising: bool) -> list[_Fit]:
    """The best fits from many starts, the very best first."""
    phases = np.arange(_START_PHASES) * 2 * np.pi / _START_PHASES
    signs = (1,) if rising else (1, -1)
    starts = product(signs, _AMPLITUDES[list(_START_AMPLITUDES)], phases)
    fits = [model.start(sign * size, phase) for sign, size, phase in starts]
    fits += [model.start(sign * _AMPLITUDES[0], None) for sign in signs]
    fits = [model.refined(fit, _FIRST_STEPS) for fit in fits]
    fits = [model.refined(fit, _STEPS) for fit in sorted(fits, key=lambda fit: fit.cost)[:_FINALISTS]]
    return sorted(fits, key=lambda fit: fit.cost)


class _Model:
    """Of value n, in dataset p at time t:

        u_n = offset_p + (1 + gain_p) A [(1 + depth(t)) f(2 pi hz t + phase(t)) + baseline(t)] + noise
        f(x) = (1 - cos x) / 2 + sum_k a_k (1 - cos kx) / 2 + b_k sin kx

    f is zero at exhale, which does not move as breaths deepen. phase(t) is a random walk, depth(t) lasts
    for a breath or two, and baseline(t) for several; all are linear between knots.
    The parameters are phase, depth, baseline, (a, b) and gain.
    The offsets are eliminated by centring each dataset.
    """

    def __init__(self, times: np.ndarray, values: np.ndarray, dataset_of: np.ndarray, hz: float) -> None:
        self.dataset_of, self.member = dataset_of, np.eye(dataset_of.max() + 1)[dataset_of]
        self.mean = self.member.T / self.member.sum(0).clip(1)[:, None]
        self.scale = float(self.centred(values).std()) or 1.0
        self.values = self.centred(values) / self.scale
        self.given = self.mean @ values / self.scale
        breaths = hz * (times - times[0])
        self.carrier = 2 * np.pi * breaths
        self.phase, self.depth, self.baseline = (
            separable.linear_weights(knots, int(knots[-1]) + 2).astype(float)
            for knots in (_KNOTS_A_BREATH * breaths, _KNOTS_A_BREATH * breaths, breaths / _BASELINE_BREATHS)
        )
        knots = [basis.shape[1] for basis in (self.phase, self.depth, self.baseline)]
        ends = np.cumsum([0, *knots, len(_USUAL_SHAPE), len(self.mean)])
        self.parts = [slice(start, stop) for start, stop in pairwise(ends)]
        self.usual = np.zeros(ends[-1])
        self.usual[self.parts[_SHAPE]] = _USUAL_SHAPE
        steps = np.diff(np.eye(ends[1]), axis=0)
        steps -= steps.mean(0)  # the rate need not be quite `hz`
        self.roughness = (
            steps.T @ steps,
            np.linalg.inv(linalg.toeplitz(_DEPTH_MEMORY ** np.arange(knots[1]))),
            np.eye(knots[2]),
        )
        self.ranks = np.subtract(knots, [2, 1, 0])  # less the mean phase, rate and depth

    def centred(self, values: np.ndarray) -> np.ndarray:
        return values - (self.mean @ values)[self.dataset_of]

    def start(self, amplitude: float, phase: float | None) -> _Fit:
        """From the values' fundamental, given the offsets of breathing like clockwork at `phase`, or their own."""
        offsets = np.sign(amplitude) * self.given
        if phase is not None:
            offsets = self.mean @ (abs(amplitude) * np.sin((self.carrier + phase) / 2) ** 4)
        breathing = np.sign(amplitude) * self.values + (offsets - offsets.mean())[self.dataset_of]
        fundamental = self.phase.T @ (-breathing * np.exp(-1j * self.carrier))
        parameters = self.usual.copy()
        parameters[self.parts[_PHASE]] = np.unwrap(np.angle(ndimage.gaussian_filter1d(fundamental, 0.8)))
        return _Fit(amplitude, parameters, 0.4, np.array([1.2, 0.5, 0.2]) / abs(amplitude))

    def rescaled(self, fit: _Fit, size: float) -> _Fit:
        """At another amplitude, with the wander that gives the same values to first order."""
        ratio, parameters = abs(fit.amplitude) / size, fit.parameters.copy()
        for own in (parameters[part] for part in self.parts[:_SHAPE]):
            own += (ratio - 1) * (own - own.mean())
        return _Fit(fit.amplitude / ratio, parameters, fit.noise, fit.wander * ratio)

    def breathing(self, fit: _Fit) -> tuple[np.ndarray, np.ndarray]:
        """At each point, with its slopes by all parameters but the gains."""
        phase, depth, baseline, shape, _ = (fit.parameters[part] for part in self.parts)
        x = self.carrier + self.phase @ phase
        size = fit.amplitude * (1 + self.depth @ depth)
        cosines, sines = np.cos(x[:, None] * _ORDERS), np.sin(x[:, None] * _ORDERS)
        terms = np.hstack([(1 - cosines) / 2, sines])
        wave = (1 - np.cos(x)) / 2 + terms @ shape
        rise = np.sin(x) / 2 + np.hstack([_ORDERS * sines / 2, _ORDERS * cosines]) @ shape
        slopes = [
            (size * rise)[:, None] * self.phase,
            fit.amplitude * wave[:, None] * self.depth,
            fit.amplitude * self.baseline,
            size[:, None] * terms,
        ]
        return size * wave + fit.amplitude * self.baseline @ baseline, np.hstack(slopes)

    def linearised(self, fit: _Fit) -> tuple[np.ndarray, np.ndarray]:
        """The residuals (point,), and the model's slopes (point, parameter)."""
        breathing, slopes = self.breathing(fit)
        gains = 1 + fit.parameters[self.parts[_GAINS]][self.dataset_of]
        slopes = np.hstack([gains[:, None] * slopes, breathing[:, None] * self.member])
        return self.values - self.centred(gains * breathing), self.centred(slopes)

    def prior(self, wander: np.ndarray) -> np.ndarray:
        """The parameters' precision. The mean depth and the mean gain are held, since the amplitude is given."""
        phase, depth, baseline = (roughness / spread**2 for roughness, spread in zip(self.roughness, wander))
        gain = np.eye(len(self.mean)) / _GAIN_SPREAD**2
        return linalg.block_diag(
            phase + 1e-4 * np.eye(len(phase)), depth + 100, baseline, np.diag(_SHAPE_SPREAD**-2.0), gain + 100
        )

    def refined(self, fit: _Fit, steps: int) -> _Fit:
        """Gauss-Newton steps, with MacKay's updates of the noise and the wander, and Laplace's evidence."""
        for _ in range(steps):
            residuals, slopes = self.linearised(fit)
            prior = self.prior(fit.wander)
            factor = linalg.cholesky(slopes.T @ slopes / fit.noise**2 + prior, check_finite=False)
            root = linalg.lapack.dtrtri(factor)[0]
            covariance = root @ root.T
            step = covariance @ (slopes.T @ residuals / fit.noise**2 - prior @ (fit.parameters - self.usual))
            step[self.parts[_PHASE]] = step[self.parts[_PHASE]].clip(
                -0.7, 0.7
            )  # radians, over which f is about linear
            fit = replace(fit, parameters=fit.parameters + step)
            away = fit.parameters - self.usual
            breathing = self.breathing(fit)[0] * (1 + fit.parameters[self.parts[_GAINS]][self.dataset_of])
            squares = np.sum((self.values - self.centred(breathing)) ** 2)
            free = len(self.values) - len(self.mean)
            cost = (
                (squares / fit.noise**2 + away @ prior @ away) / 2
                + free * np.log(fit.noise)
                + np.log(fit.wander) @ self.ranks
                + np.log(factor.diagonal()).sum()
            )
            determined = 1 - (covariance * prior).sum(
                1
            )  # how far the values, not the prior, fix each parameter
            wander = [
                away[part] @ roughness @ away[part] / max(determined[part].sum(), 1)
                for part, roughness in zip(self.parts, self.roughness)
            ]
            noise = max(np.sqrt(squares / max(free - determined.sum(), 1)), _LEAST_NOISE)
            fit = _Fit(
                fit.amplitude,
                fit.parameters,
                noise,
                np.sqrt(wander).clip(_LEAST_WANDER, _MOST_WANDER),
                cost,
                covariance,
            )
        return fit

    def offsets(self, fit: _Fit) -> tuple[np.ndarray, np.ndarray]:
        """Each dataset's mean breathing about that of all, and its variance."""
        assert fit.covariance is not None
        breathing, slopes = self.breathing(fit)
        about_all = self.mean - self.mean.mean(0)
        slopes, count = about_all @ slopes, slopes.shape[1]
        return about_all @ breathing, (slopes @ fit.covariance[:count, :count] * slopes).sum(1)
