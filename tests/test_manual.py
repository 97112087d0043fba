"""The manual's examples run, its links lead somewhere, and it leaves no public name out."""

import re

import pytest

from tests.interface import PAGES, ROOT, manual_names, public_objects


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md"])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert examples
    exec(compile("\n".join(examples), page, "exec"), {})


def test_links_lead_to_files():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text("utf-8"))
    ]
    assert [link for link in links if not link.exists()] == []


def test_every_public_name_is_mentioned():
    words = manual_names()
    assert [name for name in public_objects() if name.rpartition(".")[2] not in words] == []
