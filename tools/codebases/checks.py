"""The two kinds of check, and how each is run and counted."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from seqlm.compat.comparing import recorder

Outcomes = dict[str, bool]
"""Whether each test passed. Those that skip themselves are left out."""

_PYTEST = (
    f"-m pytest -v --tb=short -c {os.devnull} --rootdir . --continue-on-collection-errors "
    "--junitxml"
)
_NOSE2 = "-m nose2 -v --plugin nose2.plugins.junitxml --junit-xml --junit-xml-path"


@dataclass(frozen=True)
class Place:
    """A scratch copy of a checkout, and the command that stands for `python` in it."""

    folder: Path
    python: Sequence[str]
    environment: dict[str, str]

    def run(self, arguments: Sequence[str], within: str, log: str) -> bool:
        with (self.folder / f"{log}.log").open("w") as output:
            finished = subprocess.run(
                [*self.python, *arguments],
                cwd=self.folder / within,
                env={**os.environ, **self.environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        return finished.returncode == 0


@dataclass(frozen=True)
class Tests:
    """A code base's own tests, each of which counts."""

    paths: str
    nose2: bool = False

    def run(self, place: Place) -> Outcomes:
        report = place.folder / "tests.xml"
        runner = (_NOSE2 if self.nose2 else _PYTEST).split()
        place.run([*runner, str(report), *shlex.split(self.paths)], ".", "tests")
        if not report.exists():
            return {"the test runner": False}
        outcomes = {}
        for number, case in enumerate(ElementTree.parse(report).iter("testcase")):
            found = {child.tag for child in case}
            if "skipped" not in found:
                name = f"{case.get('classname')}.{case.get('name')}"
                outcomes[f"{name} ({number})" if name in outcomes else name] = not (
                    found & {"error", "failure"}
                )
        return outcomes


@dataclass(frozen=True)
class Script:
    """A run that counts once, if it ends without an error.

    `command` is one of the code base's scripts with its arguments. `code` is a caller of our own.
    """

    name: str
    command: str = ""
    code: str = ""
    within: str = "."
    feeds: bool = False
    """Whether later scripts read its files."""
    calls: int = 12
    """How many of its calls are compared: none if it makes none in its own process."""

    def run(self, place: Place) -> Outcomes:
        return {self.name: place.run(self._arguments(place), self.within, self.name)}

    def record(self, place: Place) -> None:
        """Record its calls under the real Theano, and leave the files that later scripts read."""
        if self.calls:
            options = recorder.__file__, f"--calls={self.calls}", str(self._record(place))
            place.run([*options, *self._arguments(place)], self.within, f"{self.name} recorded")
        if self.feeds:
            self.run(place)

    def compare(self, place: Place) -> Outcomes:
        """Whether seqlm agrees with the record, in the same folder and so on Theano's files."""
        if not self.calls:
            return {}
        arguments = "--compare", str(self._record(place)), *self._arguments(place)
        return {self.name: place.run(arguments, self.within, f"{self.name} compared")}

    def _record(self, place: Place) -> Path:
        return place.folder.with_name(f"{place.folder.name} {self.name}.record")

    def _arguments(self, place: Place) -> list[str]:
        if self.code:
            (place.folder / self.within / "caller.py").write_text(self.code)
        return ["caller.py"] if self.code else shlex.split(self.command)
