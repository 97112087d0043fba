"""Where each step lay among the layers. Only a `Sequential` records that."""

from collections import defaultdict
from itertools import islice, product

from seqlm.core.errors import InputError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.doubts import Undecided
from seqlm.migrate.language_model.draft import Draft
from seqlm.migrate.language_model.pieces import Piece
from seqlm.migrate.language_model.steps import Step, definition_order, lineage, parent

_MOST_READINGS, _MOST_SHOWN = 32, 4


class Placement:
    """`gaps[n]` has the steps that follow `chain[n]`, whose output has `widths[n]` features."""

    def __init__(self, source: Checkpoint, chain: list[Piece], widths: list[int]) -> None:
        self.modules, self.chain, self.widths = source.modules, chain, widths
        self.owners = [parent(piece.sources[0]) for piece in chain]
        self.gaps: dict[int, list[Step]] = defaultdict(list)
        self._order = definition_order(source)

    def place(self, steps: list[Step], draft: Draft) -> None:
        loose = []
        for step in sorted(steps, key=lambda step: self._order(step.name)):
            if (gap := self._in_sequence(step)) is not None:
                self.gaps[gap].append(step)
                continue
            step.settle(draft)
            if step.function not in ("linear", "softmax"):
                loose.append(step)
        possible = {step: self._possible(step) for step in loose}
        for step in loose:
            if not possible[step]:
                raise InputError(f"{step.name} has {step.width} features, and fits after no layer")
            if len(possible[step]) > 1 and (gap := self._as_defined(step)) in possible[step]:
                draft.notes.append(f"assumed that {step.name} ran where it is defined")
                possible[step] = [gap]
        if any(len(gaps) > 1 for gaps in possible.values()):
            raise self._undecided(possible)
        for step, (gap,) in possible.items():
            self.gaps[gap].append(step)
            self.gaps[gap].sort(key=lambda step: self._order(step.name))

    def is_recorded(self, gap: int) -> bool:
        """Whether a `Sequential` holds both sides of the gap, so that nothing else ran there."""
        if gap + 1 == len(self.chain):
            return False
        first, second = (lineage(owner)[1:] for owner in self.owners[gap : gap + 2])
        module = self.modules.get(next((holder for holder in first if holder in second), ""))
        return module is not None and module.kind.endswith(".Sequential")

    def _in_sequence(self, step: Step) -> int | None:
        for path in lineage(step.name)[:-1]:
            holder = parent(path)
            module = self.modules.get(holder)
            if not path.removeprefix(holder).lstrip("./").isdecimal():
                return None
            if module and module.kind and not module.kind.endswith(".Sequential"):
                return None
            if held := [n for n, owner in enumerate(self.owners) if holder in lineage(owner)]:
                earlier = [n for n in held if self._order(self.owners[n]) < self._order(path)]
                return max(earlier, default=held[0] - 1)
        return None

    def _possible(self, step: Step) -> list[int]:
        """Not between the layers of one module."""
        following = [*self.owners[1:], None]
        return [
            gap
            for gap, width in enumerate(self.widths)
            if step.width in (None, width) and self.owners[gap] != following[gap]
        ]

    def _as_defined(self, step: Step) -> int | None:
        """The gap between the two layers that were defined just before and after it."""
        orders, own = [*map(self._order, self.owners)], self._order(step.name)
        is_listed = step.name.rpartition(".")[2].isdecimal()  # then each may serve another layer
        if step.name not in self.modules or is_listed or orders != sorted(orders):
            return None
        return next((n for n in range(len(orders) - 1) if orders[n] < own < orders[n + 1]), None)

    def _undecided(self, possible: dict[Step, list[int]]) -> Undecided:
        readings = []
        for gaps in islice(product(*(gaps[::-1] for gaps in possible.values())), _MOST_READINGS):
            names = []
            for number, piece in enumerate(self.chain):
                here = (s.name for s, gap in zip(possible, gaps, strict=True) if gap == number)
                names += [piece.name, *here]
            readings.append({"layers": names})
        shown = (f"--layers {','.join(reading['layers'])}" for reading in readings[:_MOST_SHOWN])
        doubted = ", ".join(step.name for step, gaps in possible.items() if len(gaps) > 1)
        return Undecided(
            f"the file does not record where {doubted} ran; say so, as in {' or '.join(shown)}",
            readings,
        )
