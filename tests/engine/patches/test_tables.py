import re
from pathlib import Path

import pytest

from tests.processes import run_python

ROOT = Path(__file__).parents[3]


def test_the_manual_lists_the_patches_and_each_has_a_test():
    page = run_python("from tools.patch_table import page; print(page())", PYTHONPATH=ROOT).stdout
    assert page == (ROOT / "docs/patches.md").read_text(), "python -m tools.patch_table writes it"
    rows = re.findall(r"^\| (`.+) \| (.*) \| `(.*)` \|$", page, re.MULTILINE)
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    tests = set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE))
    assert len(rows) > 80
    assert [row for row in rows if not row[1] or row[2] not in tests] == []


@pytest.mark.slow
def test_theanos_meanings_undo_no_patch():
    script = """
        import sys, pytest, seqlm.compat
        seqlm.compat.install(replace=True)
        import theano
        sys.exit(pytest.main(["-q", "-k", "not tables", sys.argv[1]]))
    """
    done = run_python(script, Path(__file__).parent, check=False, THEANO_FLAGS="")
    assert done.returncode == 0, done.stdout
