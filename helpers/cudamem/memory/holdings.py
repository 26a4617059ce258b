"""The tracker's books: which line holds how much, now and at the peak."""

from collections import defaultdict
from collections.abc import Hashable

MOST_POINTS = 10_000


class Holdings:
    """Takes each allocation and release in constant time, in bounded memory.

    `initial` bytes were in use beforehand. They are held by the place None.
    """

    def __init__(self, initial: int) -> None:
        self.used = self.peak = initial
        self.held: defaultdict[Hashable, int] = defaultdict(int, {None: initial})
        self.points = [(0.0, initial)]
        self._at_peak: dict[Hashable, int] | None = None  # None while this moment is the peak.
        self._live: dict[int, tuple[Hashable, int]] = {}
        self._events_a_point, self._events_left = 1, 0

    @property
    def at_peak(self) -> dict[Hashable, int]:
        return self.held if self._at_peak is None else self._at_peak

    def allocate(self, address: int, nbytes: int, place: Hashable, when: float) -> None:
        if address in self._live:  # Another thread released it, unseen.
            self.release(address, 0, when)
        self._live[address] = place, nbytes
        self.held[place] += nbytes
        self.used += nbytes
        if self.used > self.peak:
            self.peak, self._at_peak = self.used, None
        self._plot(when)

    def release(self, address: int, nbytes: int, when: float) -> None:
        if self._at_peak is None:
            self._at_peak = self.held.copy()
        if address in self._live:
            place, nbytes = self._live.pop(address)
        else:
            place, nbytes = None, min(nbytes, self.held[None])
        self.held[place] -= nbytes
        self.used -= nbytes
        self._plot(when)

    def _plot(self, when: float) -> None:
        """A long run keeps the highest point of each stretch, so that no peak is lost."""
        if self._events_left:
            self._events_left -= 1
            if self.used > self.points[-1][1]:
                self.points[-1] = when, self.used
            return
        if len(self.points) >= MOST_POINTS - 1:  # The first, and then pairs.
            pairs = zip(self.points[1::2], self.points[2::2], strict=False)
            self.points[1:] = [one if one[1] >= other[1] else other for one, other in pairs]
            self._events_a_point *= 2
        self.points.append((when, self.used))
        self._events_left = self._events_a_point - 1
