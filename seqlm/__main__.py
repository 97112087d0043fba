"""`python -m seqlm`, which is also what the `theanolm` executable runs."""

import os
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from seqlm.commands import AS_THEANOLM, main
from seqlm.core.differences import THEANOLM_DEFAULTS


def _hides_its_name(executable: str | None) -> bool:
    """Release 0.1 wrote a `theanolm` that runs this module without saying who calls."""
    line = os.fsencode(f'\nexec {shlex.quote(sys.executable)} -m seqlm "$@"\n')
    if executable and Path(executable).name == "theanolm":
        with suppress(OSError):
            return Path(executable).read_bytes().endswith(line)
    return False


if sys.argv[1:] and sys.argv[1] in THEANOLM_DEFAULTS:
    if _hides_its_name(os.environ.get("_")):  # the program that the calling shell started
        sys.argv.insert(1, AS_THEANOLM)
    elif _hides_its_name(found := shutil.which("theanolm")):
        folder = shlex.quote(str(Path(str(found)).parent))
        sys.exit(
            f"seqlm: error: {found} cannot be told from `python -m seqlm`, whose defaults differ; "
            f"renew it with `python -m seqlm.compat --executable {folder}`"
        )
sys.exit(main())
