"""Count the names of Theano 1.0.5 that work through `seqlm.compat`.

python tools/compat_table.py > docs/compat-names.md
"""

import inspect
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from typing import Any

import seqlm.compat

NAMES = Path(__file__).parent.parent / "tests/compat/data/theano-1.0.5-names.txt"
INTRODUCTION = """\
# Theano's names in seqlm.compat

{working} of the {total} public names in these modules of Theano 1.0.5 work through
[`seqlm.compat`](compat.md). A name counts if it can be imported and, for a function or a class,
if it takes Theano's required arguments by position, and the optional ones by name and in Theano's
order. † marks a name that can be imported, but whose arguments differ. The count does not compare
results: [the scripts](compat.md#how-it-is-checked) do that.

`python tools/compat_table.py` writes this page, from a list that `tools/theano_names.py` took from
the real Theano.

| Module | Work | Of | Do not work |
| --- | ---: | ---: | --- |"""


def takes(value: Any, parameters: list[str]) -> bool:
    """Whether `value` can be called with the old parameters. Optional ones end in "="."""
    if not parameters:
        return True
    signature = inspect.signature(value.__init__ if inspect.isclass(value) else value)
    required = [None] * (inspect.isclass(value) + sum("=" not in name for name in parameters))
    optional = [name.rstrip("=") for name in parameters if "=" in name]
    try:
        signature.bind(*required)
        by_name = signature.bind(*required, **{name: name for name in optional}).arguments
        by_position = signature.bind(*required, *optional).arguments
    except TypeError:
        return False
    return all(by_name[name] == by_position.get(name) for name in optional if name in by_name)


def table() -> str:
    seqlm.compat.install(replace=True)
    totals: dict[str, int] = defaultdict(int)
    failures = defaultdict(list)
    for line in NAMES.read_text().splitlines():
        path, name, *parameters = line.split()
        totals[path] += 1
        if not hasattr(module := import_module(path), name):
            failures[path].append(f"`{name}`")
        elif not takes(getattr(module, name), parameters):
            failures[path].append(f"`{name}`†")
    rows = [
        f"| `{path}` | {total - len(failures[path])} | {total} | {', '.join(failures[path])} |"
        for path, total in totals.items()
    ]
    total = sum(totals.values())
    working = total - sum(map(len, failures.values()))
    return "\n".join([INTRODUCTION.format(working=f"{working:,}", total=f"{total:,}"), *rows])


if __name__ == "__main__":
    print(table())
