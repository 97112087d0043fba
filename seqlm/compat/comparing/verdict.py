"""Go through two records together, and say that they agree or where they first differ."""

from collections import defaultdict, deque
from collections.abc import Iterator
from copy import copy
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from seqlm.compat.comparing.records import Entry, Record
from seqlm.compat.comparing.values import Measure
from seqlm.compat.python2.inexact import likely_causes

_IN_PYTHON = "The input already differs, so the cause lies in Python and not in the graph."
_IN_THE_ORDER = (
    "The outputs are the same in another order, so the cause lies in Python: most likely a set or "
    "dict of variables, whose order came from their addresses."
)
_IN_THE_GRAPH = "The inputs agree, so the cause lies in the graph."


class Verdict(NamedTuple):
    agrees: bool
    text: str


def judge(old: Record, new: Record, limit: int | None, tolerance: float | None) -> Verdict:
    """`old` is Theano's record. Only the first `limit` calls count."""
    comparison, count = _Comparison(tolerance), 0
    for theirs, ours in islice(zip(old.calls(), new.calls(), strict=False), limit):
        count += 1
        drift = comparison.measure.largest
        if found := comparison.first_difference(theirs, ours):
            what, side = found
            causes = _likely_causes(old, new, count, comparison.measure, drift, side)
            lines = [f"Call {count:,} differs: {_describe(ours)}.", f"{what}.", side, *causes]
            before = _agreement(count - 1, drift, comparison.measure) if count > 1 else ""
            return Verdict(False, "\n".join(lines) + (before and f"\nBefore it, {before}"))
    agreement = _agreement(count, comparison.measure.largest, comparison.measure)
    if count == limit:
        trouble = None
    elif not (trouble := _trouble_at_the_end(old, new, count)) and not count:
        trouble = "Nothing was compared: the script's process called no compiled function."
    lines = [trouble or f"{old.engine} and {new.engine} give the same numbers."]
    lines += [agreement] if count else []
    lines += ["The rest of the run was not compared."] if count == limit else []
    if line := old.line_in_a_child or new.line_in_a_child:
        lines += [f"Calls in child processes, as at {_short(line)}, were not compared."]
    return Verdict(not trouble, "\n".join(lines))


def _agreement(count: int, largest: float, measure: Measure) -> str:
    calls = "1 call agrees" if count == 1 else f"{count:,} calls agree"
    return f"{calls} within a relative {measure.tolerance:.0e} (at most {largest:.1e})."


def _trouble_at_the_end(old: Record, new: Record, count: int) -> str | None:
    for name, record, other in ("Theano", old, new), ("seqlm", new, old):
        if record.count == count and (record.status or other.count > count):
            ending = f"failed with status {record.status}" if record.status else "ended"
            text = f"Under {name} the script {ending} after {count:,} calls."
            if following := next(islice(other.calls(), count, None), None):
                text += f"\nCall {count + 1:,} differs: only the other run has it, "
                text += f"{_describe(following)}."
            return text
    return None


class _Comparison:
    def __init__(self, tolerance: float | None) -> None:
        self.measure = Measure(tolerance)
        self._partners: dict[int, int] = {}  # seqlm's number for each of Theano's variables
        self._read: tuple[dict[int, Entry], dict[int, Entry]] = {}, {}  # each one's last value

    def first_difference(self, old: Entry, new: Entry) -> tuple[str, str] | None:
        """What differs, and on which side of the call."""
        for kind in ("inputs", "read", "outputs", "updated"):
            for value in old.get(kind, ()):
                self.measure.allow_for(value)
        if old["function"] != new["function"]:
            return f"Theano's run calls {_describe(old)}", _IN_PYTHON
        if what := self._of_lists("input", old["inputs"], new["inputs"]):
            return what, _IN_PYTHON
        if what := self._of_variables(old["read"], new["read"], "Before the call, "):
            return what, _IN_PYTHON
        if ("raised" in old) != ("raised" in new):
            error, side = (old["raised"], "Theano") if "raised" in old else (new["raised"], "seqlm")
            return f"It raises {error} under {side} only", _IN_THE_GRAPH
        what = self._of_lists("output", old.get("outputs", []), new.get("outputs", []))
        if what and self._are_reordered(old.get("outputs", []), new.get("outputs", [])):
            return what, _IN_THE_ORDER
        what = what or self._of_variables(
            old.get("updated", []), new.get("updated", []), "After its update, "
        )
        return (what, _IN_THE_GRAPH) if what else None

    def _are_reordered(self, old: list[Entry], new: list[Entry]) -> bool:
        measure, left = copy(self.measure), new.copy()
        for theirs in old:
            ours = next((value for value in left if not measure.difference(theirs, value)), None)
            if ours is None:
                return False
            left.remove(ours)
        return not left

    def _of_lists(self, kind: str, old: list[Entry], new: list[Entry]) -> str | None:
        if len(old) != len(new):
            return f"It has {len(old)} {kind}s under Theano, and {len(new)} under seqlm"
        for place, (theirs, ours) in enumerate(zip(old, new, strict=True)):
            if what := self.measure.difference(theirs, ours):
                name = f" ({ours['name']})" if ours["name"] else ""
                return f"{kind.capitalize()} {ours.get('place', place)}{name} {what}"
        return None

    def _of_variables(self, old: list[Entry], new: list[Entry], when: str) -> str | None:
        """A record lists a variable that a call reads only if its value has changed."""
        for last, values in zip(self._read, (old, new), strict=True):
            last.update((value["id"], value) for value in values)
        if what := self._pair(old, new):
            return what
        theirs, ours = {value["id"] for value in old}, {value["id"] for value in new}
        for a, b in self._partners.items():
            pair = self._read[0][a], self._read[1][b]
            if (a in theirs or b in ours) and (what := self.measure.difference(*pair)):
                return f"{when}{_variable(pair[1])} {what}"
        return None

    def _pair(self, old: list[Entry], new: list[Entry]) -> str | None:
        """New variables are paired by name and shape, and else in the order of their making."""
        taken = set(self._partners.values())
        theirs = [value for value in old if value["id"] not in self._partners]
        ours = [value for value in new if value["id"] not in taken]
        for keys in ("name", "shape"), ("name",):
            for a in theirs.copy():
                alike = (b for b in ours if all(a.get(key) == b.get(key) for key in keys))
                if b := next(alike, None):
                    self._partners[a["id"]] = b["id"]
                    theirs.remove(a)
                    ours.remove(b)
        for name, left in ("Theano", theirs), ("seqlm", ours):
            if left:
                return f"Only under {name} does it use {_variable(left[0])}"
        return None


def _likely_causes(
    old: Record, new: Record, call: int, measure: Measure, drift: float, side: str
) -> Iterator[str]:
    if drift > measure.tolerance / 10 and 0 < measure.failed < measure.tolerance * 10:
        yield (
            "Likely cause: rounding errors, which have grown over the earlier calls. Try "
            "floatX=float64, or a wider --tolerance."
        )
    elif side == _IN_THE_GRAPH and measure.is_narrow and 0 < measure.failed < 1e-2:
        yield (
            "Possible cause: rounding, as where Adam scales up a gradient that should be 0. If so, "
            "the runs agree with floatX=float64."
        )
    elif side == _IN_PYTHON:
        if seen := next(_inexact_events(old, new, call), None):
            yield seen
            return
        if old.dialect and old.dialect != new.dialect:
            yield (
                f"Likely cause: nothing in the script shows that it is Python {old.dialect}. "
                f"Give --python{old.dialect}, here and whenever you run it."
            )
            return
        for path in _files_of(new, call):
            for cause in likely_causes(path.read_text("latin-1")):
                yield f"Possible cause, in {_short(str(path))}: {cause}."
        yield "Look for what differs between any two runs, and then for a library's new behaviour."


def _files_of(record: Record, call: int) -> list[Path]:
    """Those that made or called this function, or made its variables."""
    entry = next(islice(record.calls(), call - 1, None))
    lines = entry["line"], entry["made"], *(value.get("made") for value in entry["read"])
    paths = dict.fromkeys(Path(line.rpartition(":")[0]) for line in lines if line)
    return [path for path in paths if path.is_file()]


def _inexact_events(old: Record, new: Record, call: int) -> Iterator[str]:
    measure, series = Measure(1e-3), defaultdict[object, deque[Entry]](deque)
    for theirs in old.events(call):
        series[theirs["event"], theirs["module"]].append(theirs)
    for ours in new.events(call):
        name, line = ours["event"], _short(ours["line"])
        if not series[name, ours["module"]]:
            continue
        theirs = series[name, ours["module"]].popleft()
        if any(map(measure.difference, theirs["taken"], ours["taken"])):
            return
        if name == "seed":
            if any(map(Measure(0).difference, theirs["given"], ours["given"])):
                yield f"Likely cause: {line} gives each run another seed, as from the clock."
        elif any(map(measure.difference, theirs["given"], ours["given"])):
            yield (
                f"Likely cause: the {name.upper()} at {line} factors the same matrix in another "
                "way, as the signs of its vectors depend on LAPACK. Start from saved weights."
            )


def _describe(call: Entry) -> str:
    name = f" {call['name']}" if call["name"] else ""
    made = f" compiled at {_short(call['made'])}," if call["made"] else ""
    return f"the function{name}{made} called at {_short(call['line'])}"


def _variable(value: Entry) -> str:
    name = f"the shared variable {value['name']}" if value["name"] else "a shared variable"
    return f"{name} (made at {_short(value['made'])})" if value["made"] else name


def _short(line: str) -> str:
    return line.removeprefix(f"{Path.cwd()}/")
