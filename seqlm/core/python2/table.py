"""The hash table of CPython 2.7, kept only to tell the order of a dict's or a set's keys."""

from collections.abc import Sequence
from typing import Any

from seqlm.core.python2.hashing import ByAddressError, unsigned_hashes

_SMALLEST = 8
_DELETED = object()


def _size(room: int) -> int:
    return 1 << room.bit_length() if room >= _SMALLEST else _SMALLEST


class Table:
    """Which key lies in which slot. Once a key is hashed by address, keys keep their own order."""

    __slots__ = ("_by_address", "_filled", "_finger", "_order", "_slots", "hashes")

    def __init__(self, room: int = 0) -> None:
        self.hashes: dict[Any, int] = {}
        """Of the present keys, in the order of their insertion."""
        self._by_address = False
        self._slots: list[Any] = [None] * _size(room)
        self._order: list[Any] | None = None
        self._filled = self._finger = 0

    def keys(self) -> list[Any]:
        """In the order of iteration. The list is never changed afterwards."""
        if self._order is None:
            self._order = list(self.hashes) if self._by_address else self._in_slots()
        return self._order

    def _in_slots(self) -> list[Any]:
        # None marks an empty slot. As a key it is hashed by address, so it lies in none.
        return [key for key in self._slots if key is not None and key is not _DELETED]

    def add(self, keys: Sequence[Any], grow: bool = True) -> None:
        """Insert keys that are all new. Without `grow`, room has been made for them."""
        self._order = None
        try:
            hashes = [] if self._by_address else unsigned_hashes(keys)
        except ByAddressError:
            self._by_address = True
        if self._by_address:
            self.hashes.update(dict.fromkeys(keys, 0))
            return
        done, count = 0, len(self.hashes)
        self.hashes.update(zip(keys, hashes, strict=True))
        while done < len(keys):
            # No fewer keys than these can fill two thirds of the slots.
            room = max(1, -(-2 * len(self._slots) // 3) - self._filled) if grow else len(keys)
            self._place(keys[done : done + room])
            done = min(done + room, len(keys))
            if grow and 3 * self._filled >= 2 * len(self._slots):
                self._grow(count + done)

    def _place(self, keys: Sequence[Any]) -> None:
        slots, hashes, mask, reused = self._slots, self.hashes, len(self._slots) - 1, 0
        for key in keys:
            perturbation = hashes[key]
            slot = perturbation & mask
            while (found := slots[slot]) is not None:
                if found is _DELETED:
                    reused += 1
                    break
                slot = (5 * slot + perturbation + 1) & mask
                perturbation >>= 5
            slots[slot] = key
        self._filled += len(keys) - reused

    def remove(self, key: Any) -> None:
        self._order, number = None, self.hashes.pop(key)
        if self._by_address:
            return
        slots, mask, perturbation = self._slots, len(self._slots) - 1, number
        slot = number & mask
        while slots[slot] is _DELETED or slots[slot] in self.hashes:  # the key alone has left it
            slot = (5 * slot + perturbation + 1) & mask
            perturbation >>= 5
        slots[slot] = _DELETED
        if slot == 0:  # the first slot's hash did double duty
            self._finger = number

    def pop(self) -> Any:
        """Remove a key. The search for one goes on where the last one ended."""
        slots, slot = self._slots, 0
        if self._by_address:
            key = next(iter(self.hashes))
        else:
            if slots[0] is None or slots[0] is _DELETED:
                slot = self._finger if 0 < self._finger < len(slots) else 1
            while (key := slots[slot]) is None or key is _DELETED:
                slot = slot % (len(slots) - 1) + 1
        self.remove(key)
        self._finger = slot + 1
        return key

    def reserve(self, count: int) -> None:
        """Make room for the keys of another dict or set, as if all were new."""
        if 3 * (self._filled + count) >= 2 * len(self._slots):
            self.resize(2 * (len(self.hashes) + count))

    def tidy(self) -> None:
        """Rebuild a table of which a fifth are deleted keys."""
        if 5 * (self._filled - len(self.hashes)) >= len(self._slots) - 1:
            self._grow(len(self.hashes))

    def resize(self, room: int) -> None:
        keys = [] if self._by_address else self._in_slots()
        self._slots = [None] * _size(room)
        self._filled = 0
        self._finger, self._order = 0, None
        self._place(keys)

    def _grow(self, count: int) -> None:
        self.resize(count * (2 if count > 50000 else 4))
