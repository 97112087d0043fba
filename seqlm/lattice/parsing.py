"""What the readers share: numbers, limits, and errors that name the file and the line."""

import io
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from seqlm.core.errors import InputError
from seqlm.core.messages import warn
from seqlm.lattice.graph import CycleError, Lattice, Link
from seqlm.text.files import Source, TextFile, open_text

ErrorHandler = Callable[[Exception], object]
Results = Iterator[Lattice | Exception]
"""An error is given if the next lattice can still be read, and raised if it cannot."""

MAX_LINES = 5_000_000
MAX_CHARACTERS = 250_000_000
MAX_LINE_LENGTH = 1_000_000
MAX_DIGITS = 18
MAX_MAGNITUDE = 1e100  # sums along a path then stay finite
_COLUMN = re.compile(r"\S+", re.ASCII)


def columns(line: str) -> list[str]:
    """Split at ASCII white space alone, as the speech tools do."""
    return _COLUMN.findall(line)


def shown(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def index(name: str, text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= MAX_DIGITS):
        raise InputError(f"{name} must be a whole number from 0 up, not {shown(text)}")
    return int(text)


def score(name: str, text: str, sign: float = 1.0) -> float:
    """A log-probability, which may be minus infinity. A cost has the `sign` -1."""
    try:
        value = sign * float(text) + 0.0
    except ValueError:
        value = math.nan
    if "_" in text or not (abs(value) <= MAX_MAGNITUDE or value == -math.inf):
        raise InputError(f"{name} must be a number within ±{MAX_MAGNITUDE}, not {shown(text)}")
    return value


def number(name: str, text: str) -> float:
    value = score(name, text)
    if math.isinf(value):
        raise InputError(f"{name} must be finite, not {shown(text)}")
    return value


def parse_lines(source: Source, add: Callable[[list[str]], object], encoding: str | None) -> str:
    """Give `add` the columns of each line that has some, and return the file's name."""
    with open_text(source, encoding) as file:
        for fields in filter(None, map(columns, file)):
            try:
                add(fields)
            except InputError as error:
                raise file.error(str(error)) from None
    return file.name


class LatticeParser(ABC):
    """Makes one lattice of its lines. An InputError that it raises is about line `self.line`.

    The lines are only gathered at first, so that too large a lattice is refused at little cost.
    """

    may_be_absent = False  # whether a file without any lattice is in order

    def __init__(self) -> None:
        self.links: list[Link] = []
        self.link_lines: list[int] = []
        self.line = 0
        self.started = False
        self.unterminated = False  # this is the last line, and it has no line end
        self._text, self._line_count = io.StringIO(), 0

    @abstractmethod
    def is_blank(self, line: str) -> bool: ...

    @abstractmethod
    def ends_before(self, line: str) -> bool:
        """Whether the line is past this lattice."""

    @abstractmethod
    def add(self, line: str) -> None: ...

    @abstractmethod
    def build(self) -> Lattice: ...

    def add_link(self, link: Link) -> None:
        self.links.append(link)
        self.link_lines.append(self.line)

    def gather(self, line: str, file: TextFile) -> None:
        self.started = self.started or not self.is_blank(line)
        self._text.write(line if file.unterminated else f"{line}\n")
        self._line_count += 1
        self.line = self.line or file.line_number
        if self._line_count > MAX_LINES:
            raise file.error(f"a lattice may have {MAX_LINES} lines at most")
        if self._text.tell() > MAX_CHARACTERS:
            raise file.error(f"a lattice may have {MAX_CHARACTERS} characters at most")

    def result(self, file: TextFile) -> Lattice | InputError:
        try:
            self._parse()
        except InputError as error:
            return file.error(f"{error}{'; is the file cut off?' * self.unterminated}", self.line)
        try:
            lattice = self.build()
            lattice.sorted_nodes()
        except InputError as error:
            line = self.link_lines[error.link] if isinstance(error, CycleError) else self.line
            return file.error(str(error), line)
        if self.unterminated:
            warn(
                str(file.error("the last line has no line break; is the file cut off?", self.line))
            )
        return lattice

    def _parse(self) -> None:
        self._text.seek(0)
        for line_number, line in enumerate(self._text, self.line):
            if not self.is_blank(line):
                self.line, self.unterminated = line_number, not line.endswith("\n")
                if len(line) > MAX_LINE_LENGTH:
                    raise InputError(f"a line may have {MAX_LINE_LENGTH} characters at most")
                self.add(line.removesuffix("\n"))
        self._text.close()


def parse_lattices(file: TextFile, new_parser: Callable[[], LatticeParser]) -> Results:
    parser, found = new_parser(), False
    for line in file:
        if parser.ends_before(line):
            yield parser.result(file)
            parser, found = new_parser(), True
        parser.gather(line, file)
    if parser.started:
        yield parser.result(file)
    elif not found and parser.may_be_absent:
        warn(f"{file.name} holds no lattices")
    elif not found:
        yield file.error("there is no lattice here")


def read_results(
    source: Source,
    read: Callable[[TextFile], Results],
    encoding: str | None,
    on_error: ErrorHandler | None,
) -> Iterator[Lattice]:
    """The lattices among what `read` finds in the opened source. Errors go to `on_error`."""

    def results() -> Results:
        try:
            with open_text(source, encoding) as file:
                yield from read(file)
        except (InputError, OSError) as error:
            yield error

    for result in results():
        if isinstance(result, Lattice):
            yield result
        elif on_error is None:
            raise result
        else:
            on_error(result)
