"""Decoded images kept on the device, for sets that are read again and again from start to end."""

import itertools
from collections.abc import Callable

from torch import Tensor


class PixelCache:
    """Holds the part of a large set that fits, and hits on that part in every later pass.

    Dropping the least recently used would drop each part just before it is wanted again. So a part
    gives way only to one that has been asked for twice since it was itself last used.
    """

    def __init__(self) -> None:
        self._held: dict[str, Tensor] = {}
        self._last_asked: dict[str, int] = {}
        self._clock = itertools.count()

    def get(self, key: str, decode: Callable[[], Tensor], max_bytes: int) -> Tensor:
        asked_before = self._last_asked.get(key, -1)
        self._last_asked[key] = next(self._clock)
        if key in self._held:
            return self._held[key]
        pixels = decode()
        idle = [other for other in self._held if self._last_asked[other] < asked_before]
        excess = pixels.nbytes + sum(each.nbytes for each in self._held.values()) - max_bytes
        if excess <= sum(self._held[other].nbytes for other in idle):
            while excess > 0:
                excess -= self._held.pop(idle.pop()).nbytes
            self._held[key] = pixels
        return pixels
