"""JSON, YAML, XML, CSV and logging, which meet Python 2's strings, floats and dicts."""

import logging
import operator
from collections.abc import Callable, Iterable
from functools import partial
from types import ModuleType
from typing import Any

from seqlm.compat import libraries
from seqlm.compat.libraries.pickling import binary
from seqlm.compat.libraries.text import as_bytes, as_text
from seqlm.compat.python2 import dicts, formatting, printing
from seqlm.compat.python2.border import Conversion, inward, to_python3
from seqlm.compat.python2.classes import STANDARD
from seqlm.compat.python2.strings import Unicode, has_bytes, is_unicode
from seqlm.compat.views import Changes


def _as_unicode(value: Any) -> Any:
    if type(value) is str:
        return Unicode(value)
    return [*map(_as_unicode, value)] if type(value) is list else value


def _json(json: ModuleType) -> dict[str, object]:
    def loads(s: Any, encoding: str | None = None, **options: Any) -> Any:
        finish = options.pop("object_hook", None) or (lambda mapping: mapping)
        make = options.pop("object_pairs_hook", None) or (lambda p: finish(dicts.inserted(p)))

        def from_pairs(pairs: list[tuple[str, Any]]) -> Any:
            return make([(Unicode(key), _as_unicode(value)) for key, value in pairs])

        text = s if is_unicode(s) else as_bytes(s).decode(encoding or "utf-8")
        if "cls" in options:  # a script's decoder may take no hooks
            return inward(Unicode)(json.loads(text, **options))
        return _as_unicode(json.loads(text, object_pairs_hook=from_pairs, **options))

    def dumps(obj: Any, encoding: str = "utf-8", **options: Any) -> str:
        options.setdefault("separators", (", ", ": "))
        if "cls" not in options:
            options.setdefault("default", operator.index)  # NumPy's default integer was an `int`
        text = json.dumps(obj, **options)
        if "\\udc" in text:
            decode = Conversion(
                lambda s: as_bytes(s).decode(encoding) if has_bytes(s) else s, STANDARD, False
            )
            return json.dumps(decode(obj), **options)
        return Unicode(text) if is_unicode(text) else text

    return {
        "dump": lambda obj, fp, **options: printing.write(fp, dumps(obj, **options)) and None,
        "dumps": dumps,
        "load": lambda fp, *a, **options: loads(binary(fp).read(), *a, **options),
        "loads": loads,
    }


def _yaml(yaml: Any) -> dict[str, object]:
    """It gave `str` for ASCII, and `unicode` for the rest."""

    def loading(load: Callable[..., Any]) -> Callable[..., Any]:
        convert = lambda s: s if isinstance(s, bytes) or s.isascii() else Unicode(s)  # noqa: E731
        return lambda stream, *a, **k: inward(convert)(load(as_text(stream), *a, **k))

    def dumping(dump: Callable[..., Any]) -> Callable[..., Any]:
        return lambda data, *a, **k: dump(to_python3(data), *a, **k)

    for dumper in (yaml.SafeDumper, yaml.Dumper):
        dumper.add_representer(dicts.Dict, dumper.represent_dict)
    load: Any = libraries.CHANGES["yaml"](yaml)["load"]
    return {
        "dump": dumping(yaml.dump),
        "load": loading(load),
        "safe_dump": dumping(yaml.safe_dump),
        "safe_load": loading(yaml.safe_load),
    }


def _xml(names: str, module: ModuleType) -> dict[str, object]:
    """A document in a `str` is bytes, whose encoding the parser finds itself."""

    def parse(name: str, text: Any, *arguments: Any, **options: Any) -> Any:
        document = str(text) if is_unicode(text) else as_bytes(text)
        return getattr(module, name)(document, *arguments, **options)

    return {name: partial(parse, name) for name in names.split()}


def _csv(csv: Any) -> dict[str, object]:
    class DictReader(csv.DictReader):
        def __next__(self) -> Any:
            return dicts.inserted(super().__next__())

    return {"DictReader": DictReader}


def _logging(module: ModuleType) -> dict[str, object]:
    """Handlers write text, so the bytes in a message are decoded. No other record changes."""
    make = logging.getLogRecordFactory()

    def record(*arguments: Any, **options: Any) -> logging.LogRecord:
        made = make(*arguments, **options)
        parts: Iterable[Any] = (made.msg, *(made.args if isinstance(made.args, tuple) else ()))
        if any(isinstance(part, str) and has_bytes(part) for part in parts):
            message = formatting.percent(str(made.msg), made.args) if made.args else made.msg
            made.msg, made.args = as_text(message), ()
        return made

    logging.setLogRecordFactory(record)
    return {}


CHANGES: dict[str, Changes] = {
    "csv": _csv,
    "json": _json,
    "logging": _logging,
    "lxml.etree": partial(_xml, "XML fromstring"),
    "xml.dom.minidom": partial(_xml, "parseString"),
    "xml.etree.ElementTree": partial(_xml, "XML fromstring"),
    "yaml": _yaml,
    # These lead to other modules.
    **{name: lambda _: {} for name in ("lxml", "xml", "xml.dom", "xml.etree")},
}
