"""From a slice-by-slice scan to the breathing state of each of its frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from respmotion.parallel import each
from respmotion.states.alignment import Alignment, align
from respmotion.states.anatomy import shares_anatomy, zigzags
from respmotion.states.brightness import evened, slice_gains
from respmotion.states.depth import SliceDepths, slice_depths
from respmotion.states.features import binned
from respmotion.states.measuring import Measured, measure
from respmotion.states.pace import slid_through_the_breath
from respmotion.states.postures import Postures
from respmotion.states.screening import can_be_screened, screen_steadied
from respmotion.states.shifts import drift_of, find_postures, shift_between
from respmotion.states.stillness import Stillness
from respmotion.states.untimed import aligned_on_a_clock
from respmotion.values import SliceScan


@dataclass(frozen=True)
class SliceStates:
    scan: SliceScan  # as acquired, but for an even brightness
    steadied: SliceScan  # with the patient's shifts within each plane undone too, by whole pixels
    postures: Postures
    first: SliceDepths  # of `steadied`, like all that follows
    measured: Sequence[Measured]
    alignment: Alignment
    gains: np.ndarray  # (frame,): what each acquired slice was divided by
    changed_at: int | None  # the frame from which the picture differs for good, by neither shift nor gain
    through_plane: bool  # whether neighbours show the same anatomy, and so motion through their planes
    trace: np.ndarray | None = None  # (frame, 2): the navigator and its slope

    @property
    def sweep_s(self) -> float | None:
        """From one visit of a position to the next. None without times, or without sweeps."""
        return self.alignment.pace.sweep_s

    @property
    def breath_s(self) -> float | None:
        """A usual breath. None without a time for each slice, or if those are too far apart to show it."""
        return self.alignment.pace.breath_s

    @property
    def in_step(self) -> bool:
        """Whether the sweep kept step with breathing, so that each position saw only part of the breath."""
        return self.alignment.pace.in_step

    @property
    def offset_variance(self) -> np.ndarray:
        """(position,): of the error that all of a position's states share, in units of the first state squared."""
        return self.alignment.pace.offset_variance

    @property
    def sound(self) -> np.ndarray:
        """(frame,): False for a corrupt slice."""
        return self.scan.in_frame_order([own.sound for own in self.measured])


def find_states(
    scan: SliceScan, navigator: np.ndarray | None = None, inhale_frame: int | None = None
) -> SliceStates:
    """`navigator` is a breathing trace at each frame; it counts as far as the images bear it out."""
    images = each(binned, scan.positions)
    gains, postures, explained, drift = _besides_breathing(scan, images)
    even = evened(scan, gains)
    steadied = postures.steadied(even)
    first = slice_depths(steadied, images if steadied is scan else None)
    changed_at = screen_steadied(
        steadied, first, np.where(explained[postures.of_frame], postures.of_frame, 0)
    )
    if changed_at is not None and _only_drifts(steadied, changed_at):
        changed_at = None
    clear = postures.clear[postures.of_frame] * postures.of_frame
    measured = each(lambda p: measure(p, clear[p.frames]), steadied.positions, "Measuring motion")
    # The trace's slope lets each dimension lead or lag it.
    timed = scan.timing.slice_times is not None
    trace = None if navigator is None else np.column_stack([navigator, np.gradient(navigator) * timed])
    nuisance, zigzag = _nuisance(postures, drift), zigzags(steadied, first.images)

    def align_in(ordered: SliceScan, order: np.ndarray) -> Alignment:
        # A frame that the scan does not have is left as it is, to be refused by its own number.
        told = next(iter(np.flatnonzero(order == inhale_frame).tolist()), inhale_frame)
        return align(
            ordered, measured, first, None if trace is None else trace[order], told, nuisance[order], zigzag
        )

    alignment = aligned_on_a_clock(steadied, zigzag, align_in)
    if changed_at is not None and slid_through_the_breath(scan, alignment.signal, changed_at):
        changed_at = None
    through = shares_anatomy(steadied, scan.stacks[0])
    return SliceStates(
        even, steadied, postures, first, measured, alignment, gains, changed_at, through, trace
    )


def _besides_breathing(
    scan: SliceScan, images: Sequence[np.ndarray]
) -> tuple[np.ndarray, Postures, np.ndarray, np.ndarray]:
    """The gains, the postures, which of those a shift explains, and the drift. `images` are the binned ones."""
    if not can_be_screened(scan, images):
        postures = replace(Postures.one(len(scan)), unseen=np.eye(3))
        return np.ones(len(scan)), postures, np.ones(1, bool), np.zeros((len(scan), 3))
    views = each(lambda pair: Stillness.of(*pair), zip(scan.positions, images))
    gains = slice_gains(scan, views)
    if (gains != 1).any():
        views = _views_of(evened(scan, gains))
    postures, explained = find_postures(scan, views)
    if (steadied := postures.steadied(scan)) is not scan:
        views = _views_of(steadied)
        gains = slice_gains(steadied, views)  # a shift blurs the first estimate
    return gains, postures, explained, drift_of(scan, views, postures)


def _nuisance(postures: Postures, drift: np.ndarray) -> np.ndarray:
    """(frame, column): whether a frame is in each later posture, and the drift along its main direction."""
    columns = np.eye(len(postures))[postures.of_frame, 1:]
    if not drift.any():
        return columns
    course = np.linalg.svd(drift, full_matrices=False)[0][:, 0]
    return np.column_stack([columns, course / np.ptp(course)])


def _only_drifts(scan: SliceScan, frame: int) -> bool:
    """A patient who slides slowly makes no step, but the start and the end differ by a shift all the same."""
    return shift_between(scan, _views_of(scan), (0, frame), (frame, len(scan)))[1]


def _views_of(scan: SliceScan) -> list[Stillness]:
    return each(lambda position: Stillness.of(position, binned(position)), scan.positions)
