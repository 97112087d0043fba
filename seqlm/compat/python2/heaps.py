"""Heaps of items that only Python 2 could order, such as a beam's (score, node) in a tie.

Where a comparison fails, the heap is sorted in Python 2's order, and a sorted list is a heap.
"""

import heapq
import queue
from collections.abc import Callable, Iterable
from typing import Any

from seqlm.compat.python2.methods import sort
from seqlm.compat.views import Changes


def _or_sort(change: Callable[..., Any], heap: list[Any], *item: Any) -> None:
    try:
        change(heap, *item)
    except TypeError:
        sort(heap)


def heapify(heap: list[Any]) -> None:
    _or_sort(heapq.heapify, heap)


def heappush(heap: list[Any], item: Any) -> None:
    _or_sort(heapq.heappush, heap, item)


def heappop(heap: list[Any]) -> Any:
    smallest = heap[0]
    _or_sort(heapq.heappop, heap)
    return smallest


def heappushpop(heap: list[Any], item: Any) -> Any:
    heappush(heap, item)
    return heappop(heap)


def nsmallest(n: int, iterable: Iterable[Any], key: Any = None, *, reverse: bool = False) -> Any:
    items = list(iterable)
    sort(items, None, key, reverse)
    return items[: max(n, 0)]


def nlargest(n: int, iterable: Iterable[Any], key: Any = None) -> Any:
    return nsmallest(n, iterable, key, reverse=True)


class PriorityQueue(queue.PriorityQueue[Any]):
    def _put(self, item: Any) -> None:
        heappush(self.queue, item)

    def _get(self) -> Any:
        return heappop(self.queue)


_FUNCTIONS = heapify, heappop, heappush, heappushpop, nlargest, nsmallest
CHANGES: dict[str, Changes] = {
    "heapq": lambda _: {function.__name__: function for function in _FUNCTIONS},
    "queue": lambda _: {"PriorityQueue": PriorityQueue},
}
