"""MkDocs hooks that add the README, the changelog, the examples and the reference to docs/.

The pages stay plain Markdown, whose links also work in a checkout. The README's table of pages is
the site's menu.
"""

import ast
import os
import re
from pathlib import Path
from typing import Any

from griffe import Extension
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
DOCS, EXAMPLES = ROOT / "docs", sorted(ROOT.glob("examples/*.py"))
_NAMES = {
    "README.md": "index",
    "CHANGELOG.md": "changelog",
    "LICENSE": "licence",
    "NOTICE": "notice",
}
_PAGES = {ROOT / name: f"{page}.md" for name, page in _NAMES.items()}
_PAGES |= {path: f"example-{path.stem}.md" for path in EXAMPLES}
_RANDOM = """::: seqlm.engine.streams.RandomStreams
    options:
      heading: params.random
      toc_label: params.random
      merge_init_into_class: false
      members: [uniform, normal, bernoulli, categorical]"""


def _public_packages() -> list[str]:
    """Those that the index names in a heading or in the first column of a table."""
    found = re.findall(r"^(?:#+|\|) `(seqlm[\w.]*)`", (DOCS / "api.md").read_text("utf-8"), re.M)
    return sorted(set(found))


def on_config(config: Any) -> None:
    table = (ROOT / "README.md").read_text("utf-8").partition("## Manual")[2]
    listed = re.findall(r"\[([^]]+)\]\(docs/([\w-]+\.md)\)", table)
    others = sorted({path.name for path in DOCS.glob("*.md")} - {page for _, page in listed})
    config.nav = [
        {"Home": "index.md"},
        {"Manual": [*({title[0].upper() + title[1:]: page} for title, page in listed), *others]},
        {"Examples": [_PAGES[path] for path in EXAMPLES]},
        {"Reference": [{name: f"reference/{name}.md"} for name in _public_packages()]},
        {"About": ["changelog.md", "licence.md", "notice.md"]},
    ]


def on_files(files: Any, config: Any) -> None:
    for path, page in _PAGES.items():
        text = path.read_text("utf-8")
        if path.suffix != ".md":
            language = "python" if path.suffix == ".py" else "text"
            text = f"# {path.name}\n\n```{language}\n{text}```\n"
        files.append(File.generated(config, page, content=text))
    for package in _public_packages():
        files.append(File.generated(config, f"reference/{package}.md", content=_reference(package)))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Turn each link to a file of the checkout into one to its page."""
    home = next((path.parent for path, name in _PAGES.items() if name == page.file.src_uri), DOCS)

    def relinked(link: re.Match[str]) -> str:
        target = (home / link[1]).resolve()
        return f"]({_PAGES.get(target) or os.path.relpath(target, DOCS)}"

    return re.sub(r"\]\(([^):#]+)(?=[)#])", relinked, markdown)


def _reference(package: str) -> str:
    path = ROOT / package.replace(".", "/")
    module = ast.parse(
        (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    )
    (names,) = (n.value for n in module.body if isinstance(n, ast.Assign) and _is_all(n))
    paths = [f"{package}.{name}" for name in ast.literal_eval(names)]
    entries = [f"::: {path}" for path in paths if path not in _public_packages()]
    entries += [_RANDOM] if package == "seqlm" else []
    return "\n\n".join([f"# {package}", ast.get_docstring(module) or "", *entries])


def _is_all(assignment: ast.Assign) -> bool:
    return ast.unparse(assignment.targets[0]) == "__all__"


class ReadableDocstrings(Extension):
    """Fences the doctests, and gives arguments that share a description an entry each."""

    def on_instance(self, *, obj: Any, **_: Any) -> None:
        if obj.docstring is None:
            return
        text = re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", obj.docstring.value, flags=re.M)
        obj.docstring.value = re.sub(
            r"^    (\w+(?:, \w+)+):(.*(?:\n {8}.*)*)",
            lambda entry: "\n".join(f"    {name}:{entry[2]}" for name in entry[1].split(", ")),
            text,
            flags=re.M,
        )
