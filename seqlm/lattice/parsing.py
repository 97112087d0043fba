"""What the readers share: numbers, limits, and errors that name the file and the line."""

import math
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from seqlm.core.errors import InputError, SeqlmWarning
from seqlm.lattice.graph import CycleError, Lattice, Link
from seqlm.text.files import Source, TextFile, open_text

ErrorHandler = Callable[[Exception], object]

MAX_LINES = 5_000_000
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
    """Makes one lattice of its lines. An InputError that it raises is about line `self.line`."""

    may_be_absent = False  # whether a file without any lattice is in order
    not_text_advice = ""

    def __init__(self) -> None:
        self.links: list[Link] = []
        self.link_lines: list[int] = []
        self.line = self.line_count = 0
        self.unterminated = False  # the last line had no line end
        self.problem: str | None = None

    @abstractmethod
    def is_blank(self, line: str) -> bool: ...

    @abstractmethod
    def ends_before(self, line: str) -> bool:
        """Whether the line is past this lattice. Every line is shown here, even after an error."""

    @abstractmethod
    def add(self, line: str) -> None: ...

    @abstractmethod
    def build(self) -> Lattice: ...

    def add_link(self, link: Link) -> None:
        self.links.append(link)
        self.link_lines.append(self.line)

    def feed(self, line: str, file: TextFile) -> None:
        if self.problem or self.is_blank(line):
            return
        self.line, self.unterminated = file.line_number, file.unterminated
        self.line_count += 1
        try:
            if len(line) > MAX_LINE_LENGTH:
                raise InputError(f"a line may have {MAX_LINE_LENGTH} characters at most")
            if self.line_count > MAX_LINES:
                raise InputError(f"a lattice may have {MAX_LINES} lines at most")
            self.add(line)
        except InputError as error:
            self.problem = f"{error}{'; is the file cut off?' * self.unterminated}"

    def result(self, file: TextFile) -> Lattice | InputError:
        if self.problem:
            return file.error(self.problem, self.line)
        try:
            lattice = self.build()
            lattice.sorted_nodes()
        except InputError as error:
            line = self.link_lines[error.link] if isinstance(error, CycleError) else self.line
            return file.error(str(error), line)
        if self.unterminated:
            doubt = file.error("the last line has no line break; is the file cut off?", self.line)
            warnings.warn(str(doubt), SeqlmWarning, stacklevel=2)
        return lattice


def read_lattices(
    source: Source,
    new_parser: Callable[[], LatticeParser],
    encoding: str | None,
    on_error: ErrorHandler | None,
) -> Iterator[Lattice]:
    for result in _results(source, new_parser, encoding):
        if isinstance(result, Lattice):
            yield result
        elif on_error is None:
            raise result
        else:
            on_error(result)


def _results(
    source: Source, new_parser: Callable[[], LatticeParser], encoding: str | None
) -> Iterator[Lattice | Exception]:
    parser, started = new_parser(), False
    try:
        with open_text(source, encoding) as file:
            for line in file:
                if parser.ends_before(line):
                    yield parser.result(file)
                    parser = new_parser()
                parser.feed(line, file)
                started = started or parser.line_count > 0
            if parser.line_count:
                yield parser.result(file)
            elif not started and parser.may_be_absent:
                warnings.warn(f"{file.name} holds no lattices", SeqlmWarning, stacklevel=2)
            elif not started:
                yield file.error("there is no lattice here")
    except InputError as error:
        yield error if started else InputError(f"{error}{parser.not_text_advice}")
    except OSError as error:
        yield error
