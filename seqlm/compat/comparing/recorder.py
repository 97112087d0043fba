"""Record what a script's Theano functions take and give, for `python -m seqlm.compat --compare`.

    python recorder.py [--calls N] [--seed N] RECORD SCRIPT [ARGS ...]

The script runs in a copy of its folder, and RECORD is the only file that is written. This file
stands alone: it needs NumPy, Theano 0.8 or later, and Python 2.7 or 3.
"""

import argparse
import base64
import functools
import importlib
import io
import itertools
import json
import os
import random
import re
import runpy
import select
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
import zlib

builtins = importlib.import_module("builtins" if sys.version_info[0] > 2 else "__builtin__")

FORMAT, VERSION = "record of Theano calls", 1
KEPT_WHOLE = 4096  # a larger array is recorded as this many random sums of its elements
MOST_FILES = 100000  # in a folder that is copied

_JOB = "SEQLM_RECORDER_JOB"
_TEXTS = (str, getattr(builtins, "unicode", str))
_ENGINES = re.compile(r"(theano|aesara|seqlm)(\.|$)")
_GO_BETWEENS = re.compile(r"seqlm\.compat\.(python2|libraries)\.|random$")
_WORDS = re.compile(r"""(?<=")/[^"]*(?=")|(?<=')/[^']*(?=')|[^\s"'<>|;&]+""")  # of a command
_COMPILERS = re.compile(
    r"(theano|aesara)(?!\.(printing|d3viz|misc\.pkl_utils))(\.|$)"
    r"|seqlm\.(kernels|engine|core\.cache|compat\.translation)"
)


class RecordingError(Exception):
    pass


# Looking at the running program.


def _callers():
    """The frames that led here, from the innermost, less this file's own."""
    frame = sys._getframe(1)
    while frame:
        if frame.f_globals is not globals():
            yield frame
        frame = frame.f_back


def _module_of(frame):
    return str(frame.f_globals.get("__name__"))


def _caller():
    return next(frame for frame in _callers() if not _GO_BETWEENS.match(_module_of(frame)))


def _is_called_by_the_engine():
    """Theano compiles functions for itself too. That of `eval` is the user's."""
    frame = _caller()
    return bool(_ENGINES.match(_module_of(frame))) and frame.f_code.co_name != "eval"


class _Wrapped(object):
    """Calls `wrapper(original, ...)`. Like a built-in function, it never becomes a method."""

    def __init__(self, original, wrapper):
        self.__wrapped__, self._wrapper, self.__doc__ = original, wrapper, original.__doc__

    def __call__(self, *arguments, **options):
        return self._wrapper(self.__wrapped__, *arguments, **options)

    def __getattr__(self, name):
        return getattr(object.__getattribute__(self, "__wrapped__"), name)


def _wrapped(original, wrapper):
    """A class's stand-in makes instances of the class itself, so that they pickle as before."""
    if not isinstance(original, type):
        return _Wrapped(original, wrapper)

    class StandIn(type(original)):
        def __call__(cls, *arguments, **options):
            if cls is stand_in:
                return wrapper(original, *arguments, **options)
            return type(original).__call__(cls, *arguments, **options)

        def __instancecheck__(cls, value):
            return type.__instancecheck__(original if cls is stand_in else cls, value)

        def __eq__(cls, other):
            return other is cls or (cls is stand_in and other is original)

        def __hash__(cls):
            return type.__hash__(cls)

    stand_in = StandIn(original.__name__, (original,), {})
    return stand_in


def wrap(owner, name, wrapper):
    vars(owner)[name] = _wrapped(getattr(owner, name), wrapper)


def wrap_method(kind, name, wrapper):
    original = getattr(kind, name)

    def method(*arguments, **options):
        return wrapper(original, *arguments, **options)

    setattr(kind, name, method)


class Imports(object):
    """Acts on a module once the script has imported it, since it may first set `THEANO_FLAGS`."""

    def __init__(self):
        self._awaited = {}
        wrap(builtins, "__import__", self._import)

    def when_defined(self, module, name, action):
        self._awaited[module, name] = action

    def _import(self, original, *arguments, **options):
        imported = original(*arguments, **options)
        for module, name in list(self._awaited):
            if name in getattr(sys.modules.get(module), "__dict__", ()):
                self._awaited.pop((module, name), id)(getattr(sys.modules[module], name))
        return imported


# Keeping the owner's files as they are.


class Mirror(object):
    """The file system, seen below `root`. An entry is a link to the real one until it is copied."""

    def __init__(self, root):
        self.root = root
        self._busy = threading.local()

    def holds(self, path):
        return (path + os.sep).startswith(self.root + os.sep)

    def runs(self, frame):
        """Whether a frame's code is the project's."""
        path = frame.f_code.co_filename
        return self.holds(path) or not path.startswith(("<", os.sep))

    def original(self, path):
        return (path[len(self.root) :] or os.sep) if self.holds(path) else path

    def place(self, path, follows_link=True):
        """Where the mirror has a path. Devices stay where they are."""
        folder, name = os.path.split(path)
        if re.match(r"/(dev(?!/shm/)|proc|sys)/", path):
            return path
        if follows_link or name in ("", ".", ".."):
            return self.root + self.original(os.path.realpath(path))
        return os.path.join(self.place(folder or os.curdir), name)

    def own(self, path, whole=False, follows_link=True):
        """The place of a path, made safe to change. `whole` copies all that a folder holds."""
        place = self.place(path, follows_link)
        if self.holds(place):
            above = self.root
            for name in self.original(place).split(os.sep):
                above = os.path.join(above, name) if name else above
                self._take(above)
            for count, entry in enumerate(self._below(place) if whole else ()):
                if count == MOST_FILES:
                    message = "%s holds over %d files, too many to copy; run from a smaller folder"
                    raise RecordingError(message % (self.original(place), MOST_FILES))
                self._take(entry)
        return place

    def _below(self, folder):
        if os.path.isdir(folder) and not os.path.islink(folder):
            for name in sorted(set(os.listdir(folder)) - {".git", ".hg"}):
                entry = os.path.join(folder, name)
                is_environment = os.path.exists(os.path.join(entry, "bin", "activate"))
                if not is_environment and self.original(entry) != self.root:
                    yield entry
                    for deeper in self._below(entry):
                        yield deeper

    def _take(self, place):
        """Put a copy in the place of a link. A folder's copy holds links."""
        real = self.original(place)
        if not os.path.islink(place) or os.readlink(place) != real:
            return
        if os.path.islink(real):
            os.remove(place)
            os.symlink(self.root + os.path.realpath(real), place)
        elif os.path.isfile(real) and os.access(real, os.R_OK):
            os.remove(place)
            shutil.copy2(real, place)
        elif os.path.isdir(real) and os.access(real, os.R_OK):
            os.remove(place)
            self.fill(place)

    def fill(self, folder):
        real = self.original(folder)
        names = os.listdir(real)
        os.mkdir(folder)
        for name in names:
            os.symlink(os.path.join(real, name), os.path.join(folder, name))

    def argument(self, text, whole=False):
        """An argument of a command, with the path that it is or ends in led to a copy."""
        prefix, path = re.match(r"(?s)((?:-*[\w.-]+=)?)(.*)", text).groups()
        folder = os.path.dirname(path.rstrip(os.sep))
        is_path = os.path.exists(path) or (folder != os.sep and os.path.isdir(folder))
        is_program = os.path.isfile(path) and os.access(path, os.X_OK) and "bin" in folder
        if not is_path or is_program or not path.strip(os.sep) or not self.holds(self.place(path)):
            return text
        place = self.own(path, whole and os.path.basename(path) not in (".", ".."))
        return prefix + place + os.sep * path.endswith(os.sep) if os.path.isabs(path) else text

    def guard(self, imports):
        """Lead this process's ways of reading and changing files into the mirror."""

        def opened(path, mode):
            return self.own(path) if set(str(mode or "r")) & set("wax+") else self.place(path)

        def opened_by_flags(path, flags):
            return opened(path, "w" if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT) else "r")

        def read(path, mode):
            return self.place(path)

        def changed(path, mode):
            return self.own(path)

        def entry(path, mode):
            return self.own(path, whole=True, follows_link=False)

        def command(text, mode):
            if not isinstance(text, _TEXTS):
                return [self.argument(p) if isinstance(p, _TEXTS) else p for p in text]
            return _WORDS.sub(lambda word: self.argument(word.group()), text)

        for owner, names, leads in [
            (builtins, "open file", [opened]),
            (io, "open", [opened]),
            (os, "open", [opened_by_flags]),
            (os, "access listdir scandir stat", [read]),
            (os, "chdir chmod chown truncate utime", [changed]),
            (os, "mkdir remove rmdir unlink", [lambda path, mode: self.own(path, False, False)]),
            (os, "link rename replace", [entry, entry]),
            (os, "symlink", [None, entry]),
            (os, "system popen", [command]),
            (shutil, "rmtree", [entry]),
        ]:
            for name in names.split():
                if hasattr(owner, name):
                    wrap(owner, name, self._leading(leads))
        wrap_method(subprocess.Popen, "__init__", self._leading([None, command], (list, tuple)))
        self._lead_once_imported(imports, changed, opened)

    def _lead_once_imported(self, imports, changed, opened):
        """These libraries open files from C."""

        def lead_class(lead):
            return lambda kind: wrap_method(kind, "__init__", self._leading([None, lead]))

        def lead_function(module, name, lead):
            def action(_):
                wrap(sys.modules[module], name, self._leading([lead]))

            imports.when_defined(module, name, action)

        def opened_by_h5py(path, mode):
            return opened(path, mode or "a")

        imports.when_defined("h5py", "File", lead_class(opened_by_h5py))
        imports.when_defined("tables", "File", lead_class(opened))
        lead_function("sqlite3", "connect", lambda p, mode: p if p == ":memory:" else changed(p))
        lead_function("cv2", "imwrite", changed)
        lead_function("anydbm", "open", changed)
        if sys.version_info[0] == 2:
            lead_function("bz2", "BZ2File", opened)

    def _leading(self, leads, other_kinds=()):
        """A wrapper that passes each of the first arguments through its lead."""
        keywords = "file name path filename database args src dst".split()

        def led(lead, path, mode):
            path = path.__fspath__() if hasattr(path, "__fspath__") else path
            if not lead or not isinstance(path, _TEXTS + (bytes,) + other_kinds) or not path:
                return path
            if isinstance(path, bytes) and bytes is not str:
                return os.fsencode(lead(os.fsdecode(path), mode))
            return lead(path, mode)

        def call(original, *arguments, **options):
            is_relative_to_a_folder = any(options[key] for key in options if "dir_fd" in key)
            if vars(self._busy).get("is") or is_relative_to_a_folder or self._is_compiling():
                return original(*arguments, **options)
            given, after = list(arguments), arguments[len(leads) :]
            mode = after[0] if after else options.get("flags", options.get("mode"))
            vars(self._busy)["is"] = True
            try:
                for place, lead in enumerate(leads[: len(given)]):
                    given[place] = led(lead, given[place], mode)
                for key in set(keywords) & set(options):
                    options[key] = led(leads[-1], options[key], mode)
                if original.__name__ in ("open", "scandir") and given:
                    given[0] = self._as_given(arguments[0], given[0])
            finally:
                vars(self._busy)["is"] = False
            return original(*given, **options)

        return call

    def _as_given(self, path, place):
        """A file keeps its name, where that leads to the same place."""
        return path if isinstance(path, str) and os.path.realpath(path) == place else place

    def _is_compiling(self):
        """What is compiled goes to the usual cache."""
        for frame in _callers():
            if _COMPILERS.match(_module_of(frame)):
                return True
            if self.runs(frame):
                break
        return False


# Recording.


def summary(value, dtype=None):
    """What is kept of a value, in a bounded size."""
    import numpy as np

    if hasattr(value, "tocsr"):
        rows = value.tocsr().copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
        arrays = rows.shape, rows.indptr, rows.indices
        return {"parts": [summary(x, "int64") for x in arrays] + [summary(rows.data, dtype)]}
    try:
        array = np.asarray(value, dtype)
    except (TypeError, ValueError):
        array = np.array(None)
    if array.dtype.kind not in "biufc":
        is_list = isinstance(value, (list, tuple))
        return {"parts": [summary(part) for part in value] if is_list else []}
    kept = {"dtype": array.dtype.name, "shape": [int(length) for length in array.shape]}
    flat = np.ascontiguousarray(array).reshape(-1)
    flat = flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat
    if flat.size > KEPT_WHOLE:
        flat, kept["checksum"] = _sums(flat)
    kept["stored"] = flat.dtype.str
    kept["numbers"] = base64.b64encode(flat.tobytes()).decode("ascii")
    return kept


def _sums(flat):
    """Weighted sums, as large as typical elements, and a checksum of what must be exact."""
    import numpy as np

    draws = np.random.mtrand.RandomState(0)
    count = -(-flat.size // KEPT_WHOLE)
    weights = draws.uniform(1, 2, count) * (2 * draws.randint(2, size=count) - 1)
    weights /= np.sqrt(np.sum(weights**2))
    sums, checksum = np.zeros(KEPT_WHOLE), 0
    for row, weight in enumerate(weights):
        part = flat[row * KEPT_WHOLE : (row + 1) * KEPT_WHOLE]
        if part.dtype.kind != "f":
            checksum = zlib.crc32(part.astype("<i8").tobytes(), checksum)
        elif not np.isfinite(part).all():
            kinds = np.isnan(part) + 2 * np.isposinf(part) + 3 * np.isneginf(part)
            checksum = zlib.crc32(np.append(kinds, row).astype("<i8").tobytes(), checksum)
            part = np.where(kinds, 0, part)
        sums[: len(part)] += weight * part.astype("float64")
    return sums, checksum & 0xFFFFFFFF


def _is_random_state(variable):
    if not hasattr(variable.type, "dtype"):
        return True
    advances = getattr(variable, "default_update", None) is not None
    return advances and variable.dtype == "int32" and variable.ndim == 2  # of MRG streams


def _as_text(value):
    """A Python 2 `str` is bytes there, and has escaped bytes under seqlm."""
    if isinstance(value, dict):
        return {key: _as_text(value[key]) for key in value}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    if isinstance(value, str):
        data = value if bytes is str else value.encode("utf-8", "surrogateescape")
        return data.decode("utf-8", "replace")
    return value


def _append(path, entry):
    with open(path, "ab") as record:
        record.write(json.dumps(entry, sort_keys=True).encode("ascii") + b"\n")


class Recorder(object):
    """Writes a line of JSON for each call, and for each event that can explain a difference."""

    def __init__(self, job):
        root = job["root"] if bytes is not str else job["root"].encode("utf-8")
        self._mirror, self._seed, self._limit = Mirror(root), job["seed"], job["calls"]
        self._record = os.open(job["record"], os.O_WRONLY | os.O_APPEND)
        self._process, self._count = os.getpid(), 0
        self._lock, self._within = threading.RLock(), threading.local()
        self._made = weakref.WeakKeyDictionary()  # for functions and variables: when, and where
        self._numbers = weakref.WeakKeyDictionary()  # the same, in the order of first use
        self._last_seen = weakref.WeakKeyDictionary()
        self._counters = {}
        self.imports = Imports()
        self._mirror.guard(self.imports)

    def _next(self, counter):
        return next(self._counters.setdefault(counter, itertools.count()))

    def _write(self, entry):
        line = json.dumps(_as_text(entry), sort_keys=True).encode("ascii") + b"\n"
        with self._lock:
            while line:
                line = line[os.write(self._record, line) :]

    def _users_line(self):
        """The innermost line in the project, or else outside of Theano."""
        frames = [frame for frame in _callers() if not _ENGINES.match(_module_of(frame))]
        frame = next((frame for frame in frames if self._mirror.runs(frame)), frames[0])
        return "%s:%d" % (self._mirror.original(frame.f_code.co_filename), frame.f_lineno)

    def _note(self, event, taken, given):
        if os.getpid() == self._process and self._next("events") < 1000:
            place = {"line": self._users_line(), "module": _module_of(_caller())}
            self._write(dict(place, event=event, taken=taken, given=given))

    def make_repeatable(self, python_random, numpy_random, linear_algebra):
        """Seed all that is left to chance, and note what may still differ from run to run."""
        python_random.seed(self._seed)
        numpy_random.seed(self._seed)
        wrap(python_random, "seed", self._seeding)
        wrap(numpy_random, "seed", self._seeding)
        wrap(numpy_random, "RandomState", self._seeding)

        def seed(original, generator, *arguments, **options):
            return self._seeding(functools.partial(original, generator), *arguments, **options)

        wrap_method(python_random.Random, "seed", seed)
        for name in ("svd", "qr", "eig", "eigh"):
            wrap(linear_algebra, name, self._factoring)

    def _seeding(self, original, *arguments, **options):
        seeds = list(arguments[:1]) or [options[k] for k in ("seed", "a", "x") if k in options]
        if _is_called_by_the_engine() or _module_of(_caller()) == "tempfile":
            return original(*arguments, **options)
        if not seeds or seeds[0] is None:
            return original(self._fresh_seed())
        self._note("seed", [], [summary(seeds[0])])
        return original(*arguments, **options)

    def _fresh_seed(self):
        """Each module has its own series, since the two runs' libraries are not the same."""
        name = _module_of(_caller())
        return zlib.crc32(json.dumps([self._seed, name, self._next(name)]).encode()) & 0x3FFFFFFF

    def _factoring(self, original, *arguments, **options):
        taken = [summary(matrix) for matrix in arguments[:1]]
        result = original(*arguments, **options)
        if not _is_called_by_the_engine():
            factors = result if isinstance(result, tuple) else [result]
            self._note(original.__name__, taken, [summary(factor) for factor in factors])
        return result

    def watch_streams(self, kind):
        def make(original, streams, seed=None):
            original(streams, self._fresh_seed() if seed is None else seed)

        wrap_method(kind, "__init__", make)

    def watch_making(self, kind):
        def make(original, thing, *arguments, **options):
            original(thing, *arguments, **options)
            self._made[thing] = self._next("made"), self._users_line()

        wrap_method(kind, "__init__", make)

    def watch_functions(self, kind):
        self.watch_making(kind)
        wrap_method(kind, "__call__", lambda *given, **named: self._call(given, named))

    def _call(self, given, named):
        original, function, arguments = given[0], given[1], given[2:]
        if vars(self._within).get("call") or _is_called_by_the_engine():
            return original(function, *arguments, **named)
        if os.getpid() != self._process:
            if not self._next(("child", os.getpid())):
                self._write({"child": self._users_line()})
            return original(function, *arguments, **named)
        with self._lock:
            entry = self._before(function, arguments, named)
            self._within.call = True
            try:
                result = original(function, *arguments, **named)
            except Exception as error:
                entry["raised"] = type(error).__name__
                raise
            else:
                entry.update(self._after(function, result))
                return result
            finally:
                self._within.call = False
                self._write(entry)
                self._count += 1
                if self._count == self._limit:
                    self._stop()

    def _before(self, function, arguments, named):
        inputs = []
        specs = [spec for spec in function.maker.inputs if not spec.shared]
        for place, spec in enumerate(specs):
            if place < len(arguments) or spec.name in named:
                value = arguments[place] if place < len(arguments) else named[spec.name]
                dtype = getattr(spec.variable.type, "dtype", None)
                inputs.append(dict(summary(value, dtype), name=spec.name, place=place))
        if function not in self._numbers:
            self._numbers[function] = self._next("functions")
        return {
            "function": self._numbers[function],
            "name": None if re.search(r":\d+$", function.name or "") else function.name,
            "made": self._made.get(function, (0, None))[1],
            "line": self._users_line(),
            "inputs": inputs,
            "read": self._changed(self._shared(function)),
        }

    def _after(self, function, result):
        if isinstance(result, dict):
            outputs = [(str(key), result[key]) for key in sorted(result)]
        else:
            values = [result] if function.unpack_single else result or []
            outputs = zip([out.variable.name for out in function.maker.outputs], values)
        updated = {spec.variable for spec in function.maker.inputs if spec.update is not None}
        return {
            "outputs": [dict(summary(value), name=name) for name, value in outputs],
            "updated": self._changed([x for x in self._shared(function) if x in updated], True),
        }

    def _shared(self, function):
        """In the order of their making. Random states show in the draws."""

        def age(variable):
            if variable in self._made:
                return 1, self._made[variable][0]
            return 0, int(getattr(variable, "auto_name", "_0").rpartition("_")[2])  # unpickled

        variables = [spec.variable for spec in function.maker.inputs if spec.shared]
        return sorted((x for x in variables if not _is_random_state(x)), key=age)

    def _changed(self, variables, all_count=False):
        """The summaries of those whose value the record does not yet have."""
        changed = []
        for variable in variables:
            kept = summary(variable.get_value(borrow=True))
            mark = hash(json.dumps(kept, sort_keys=True))
            if all_count or self._last_seen.get(variable) != mark:
                if variable not in self._numbers:
                    self._numbers[variable] = self._next("variables")
                made = self._made.get(variable, (0, None))[1]
                changed.append(
                    dict(kept, id=self._numbers[variable], name=variable.name, made=made)
                )
            self._last_seen[variable] = mark
        return changed

    def _stop(self):
        """At once, since the script may catch any exception."""
        self._write({"stopped": self._count})
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        if "multiprocessing" in sys.modules:
            for child in sys.modules["multiprocessing"].active_children():
                child.terminate()
        os._exit(0)

    def describe(self, engine, dialect=sys.version_info[0]):
        """`dialect` is the Python that the script is taken for."""
        import numpy

        python = "%d.%d" % sys.version_info[:2]
        versions = "%s (Python %s, NumPy %s)" % (engine, python, numpy.__version__)
        self._write({"engine": versions, "dialect": dialect})


def _run_under_theano(recorder, job):
    when_defined = recorder.imports.when_defined
    when_defined("theano.compile.function_module", "Function", recorder.watch_functions)
    when_defined("theano.compile.function.types", "Function", recorder.watch_functions)
    when_defined("theano.compile.sharedvalue", "SharedVariable", recorder.watch_making)
    when_defined("theano.tensor.shared_randomstreams", "RandomStreams", recorder.watch_streams)
    when_defined("theano", "__version__", lambda number: recorder.describe("Theano " + number))
    import numpy

    recorder.make_repeatable(random, numpy.random, numpy.linalg)
    if job["is_module"]:
        sys.path.insert(0, os.getcwd())
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return
    path = os.path.realpath(sys.argv[0])
    sys.path.insert(0, os.path.dirname(path))
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = sys.argv[0]
    with open(path, "rb") as script:
        code = compile(script.read(), path, "exec", dont_inherit=True)
    eval(code, vars(main))


def _run_job(job):
    """In the script's process. `runner` names another module whose `run` takes Theano's place."""
    del sys.argv[0]
    sys.path[:] = [p for p in sys.path if p != os.path.dirname(os.path.realpath(__file__))]
    sys.modules["seqlm_recorder"] = sys.modules["__main__"]  # or Python 2 would clear it
    globals()["__name__"] = "seqlm_recorder"
    recorder = Recorder(job)
    if not job.get("runner"):
        return _run_under_theano(recorder, job)
    sys.path.insert(0, job["runners_folder"])  # where the script's folder will be
    return importlib.import_module(job["runner"]).run(recorder, job)


def record(python, command, path, calls=None, seed=0, stdin=None, **job):
    """Run a script and its arguments in a mirror, write the record, and give the exit status."""
    job = dict({"is_module": False}, **job)
    if not job["is_module"] and not os.path.isfile(command[0]):
        raise RecordingError("%s: no such file" % command[0])
    scratch = os.path.realpath(tempfile.mkdtemp(prefix="recording-"))
    try:
        mirror = Mirror(os.path.join(scratch, "root"))
        mirror.fill(mirror.root)
        _hide(mirror, scratch)
        folder = mirror.own(os.getcwd(), whole=True)
        if not job["is_module"]:
            mirror.own(os.path.dirname(os.path.realpath(command[0])), whole=True)
        arguments = [mirror.argument(text, whole=True) for text in command]
        job.update(root=mirror.root, record=os.path.abspath(path), calls=calls, seed=seed)
        environment = dict(os.environ, PWD=folder, PYTHONDONTWRITEBYTECODE="1")
        environment[_JOB] = json.dumps(job)
        environment["TMPDIR"] = tempfile.mkdtemp(dir=mirror.own(os.path.dirname(scratch)))
        environment.setdefault("PYTHONHASHSEED", "0")
        open(path, "wb").close()
        _append(path, {"format": FORMAT, "version": VERSION, "calls": calls, "seed": seed})
        this_file = os.path.splitext(os.path.abspath(__file__))[0] + ".py"
        options = {"cwd": folder, "env": environment, "stdin": stdin, "stdout": 2}
        status = subprocess.call([python, this_file] + arguments, **options)
        _append(path, {"status": status})
        return status
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _hide(mirror, scratch):
    """The mirror may lie in a folder that it copies."""
    mirror.own(os.path.dirname(scratch))
    os.remove(mirror.root + scratch)


def repeatable_input():
    """What is piped or redirected to this process, in a file that each run can read."""
    kept = tempfile.TemporaryFile()
    if sys.stdin and not os.isatty(0) and select.select([0], [], [], 1)[0]:
        shutil.copyfileobj(io.open(0, "rb", closefd=False), kept)
    return kept


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1, not %s" % text)
    return int(text)


def seed_number(text):
    if not 0 <= int(text) < 2**32:
        raise argparse.ArgumentTypeError("must be from 0 to 2**32 - 1, not %s" % text)
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--calls", type=positive, metavar="N", help="stop after N calls")
    parser.add_argument("--seed", type=seed_number, default=0, help="for what has no seed")
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is a module")
    parser.add_argument("record", metavar="RECORD", help="a new file")
    parser.add_argument("script", metavar="SCRIPT")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGS")
    options = parser.parse_args()
    if os.path.lexists(options.record):
        parser.error("%s exists; RECORD must be a new file" % options.record)
    command = [options.script] + options.arguments
    try:
        job = {"calls": options.calls, "seed": options.seed, "is_module": options.is_module}
        return record(sys.executable, command, options.record, **job)
    except (RecordingError, EnvironmentError) as error:
        parser.exit(1, "%s: error: %s\n" % (parser.prog, error))


if __name__ == "__main__":
    sys.exit(_run_job(json.loads(os.environ.pop(_JOB))) if _JOB in os.environ else main())
