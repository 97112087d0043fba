"""List the entries of the two tables of patches.

python -m tools.patch_table > docs/patches.md
"""

from importlib import import_module

import seqlm.compat
from seqlm.engine.patches.patching import FAULTS, MEANINGS, Table

PAGE = """\
# Patches

Aesara is no longer maintained, so seqlm pins one release and patches it in memory as it loads. No
file changes. `python -m tools.patch_table` writes this page from the two tables in the code, and
`pytest -m "slow or not slow" -k NAME` runs an entry's test.

## Aesara's faults

`import seqlm` applies these, for `aesara.function` as well as `seqlm.function`.

{faults}

## Theano's meanings

`import theano` adds these, through [`seqlm.compat`](compat.md). Those that change a result or a
type apply only to [old code's variables](compat.md#old-code-beside-new).

{meanings}"""


def rows(table: Table) -> str:
    lines = ["| Target | Reason | Test |", "| --- | --- | --- |"]
    for targets, reason, test in table:
        names = ", ".join(f"`{target}`" for target in targets)
        lines.append(f"| {names} | {' '.join(reason.split())} | `{test}` |")
    return "\n".join(lines)


def page() -> str:
    seqlm.compat.install(replace=True)
    for module in ("aesara", "seqlm.engine.scan_steps", "theano"):  # each adds entries
        import_module(module)
    return PAGE.format(faults=rows(FAULTS), meanings=rows(MEANINGS))


if __name__ == "__main__":
    print(page())
