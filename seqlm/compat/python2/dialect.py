"""Tell which Python a file, and a project, was written in."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

_NEW_NODES = (
    *(ast.AnnAssign, ast.AsyncFunctionDef, ast.JoinedStr, ast.Match, ast.MatMult),
    *(ast.NamedExpr, ast.Nonlocal, ast.YieldFrom),
)
_OLD_METHODS = {"has_key", "iteritems", "iterkeys", "itervalues"}
_OLD_NAMES = set(
    "basestring cPickle cStringIO execfile izip raw_input unichr unicode urllib2 xrange".split()
)
_WRITTEN_FOR_BOTH = re.compile(rb"\b(six|version_info|NameError|ImportError|builtins|PY[23])\b")


def parse_as_python3(source: bytes | str, path: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source, path)
            compile(tree, path, "exec", dont_inherit=True)  # some errors show only now
    except SyntaxError:
        return None
    return tree


def futures(tree: ast.AST) -> set[str]:
    """The features that a module imports from `__future__`."""
    imports = (node for node in ast.iter_child_nodes(tree) if isinstance(node, ast.ImportFrom))
    return {alias.name for node in imports if node.module == "__future__" for alias in node.names}


def required_by(tree: ast.Module | None) -> int | None:
    """The version that a file's syntax leaves, given its tree as Python 3."""
    if tree is None:
        return 2
    if has_new_syntax(tree):
        return 3
    if "print_function" in futures(tree):
        return None
    if any(call.keywords or any(map(_is_starred, call.args)) for call in _print_calls(tree)):
        return 3
    statements = (node.value for node in ast.walk(tree) if isinstance(node, ast.Expr))
    # `print >>f, x` and `print ("%d") % x` parse as Python 3, but cannot be meant as that.
    return 2 if any(_starts_with_print(s) and not _is_print_call(s) for s in statements) else None


def has_new_syntax(tree: ast.AST) -> bool:
    return any(map(_is_new, ast.walk(tree)))


def _is_new(node: ast.AST) -> bool:
    match node:
        case ast.arguments():
            return bool(node.kwonlyargs or node.posonlyargs)
        case ast.List(elts) | ast.Tuple(elts) | ast.Set(elts):
            return any(map(_is_starred, elts))
        case ast.Call(_, arguments):
            return any(map(_is_starred, arguments[:-1]))
        case ast.Dict(keys):
            return None in keys
        case ast.ClassDef():
            return bool(node.keywords)
    new_fields = (getattr(node, field, None) for field in ("annotation", "cause", "returns"))
    return isinstance(node, _NEW_NODES) or any(new_fields)


def _is_starred(node: ast.expr) -> bool:
    return isinstance(node, ast.Starred)


def _starts_with_print(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id == "print"
    leads = ast.Attribute | ast.BinOp | ast.Call | ast.Compare | ast.Subscript | ast.Tuple
    return isinstance(node, leads) and _starts_with_print(next(ast.iter_child_nodes(node)))


def _is_print_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == "print"


def _print_calls(tree: ast.Module) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call) and _is_print_call(node)]


def hinted_by(tree: ast.Module | None, source: bytes) -> int | None:
    """The version that a file suggests by its `#!` line, or by names that only Python 2 has."""
    if interpreter := re.match(rb"#!.*python([23])", source):
        return int(interpreter[1])
    if tree is None or _WRITTEN_FOR_BOTH.search(source):
        return None
    nodes = list(ast.walk(tree))
    if any(isinstance(node, ast.Attribute) and node.attr in _OLD_METHODS for node in nodes):
        return 2
    # Python 2 would print a tuple, so this file has been converted, in part at least.
    if "print_function" not in futures(tree) and any(len(c.args) > 1 for c in _print_calls(tree)):
        return None
    names = [node for node in nodes if isinstance(node, ast.Name)]
    used = {name.id for name in names} | {n.name for n in nodes if isinstance(n, ast.alias)}
    used -= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return 2 if used & _OLD_NAMES else None


def version_of_project(script: Path) -> int | None:
    """The version that a script shows, or else the first of its own modules that shows one."""
    paths = [script]
    for path in paths:
        source = path.read_bytes()
        tree = parse_as_python3(source, str(path))
        if tree is None:
            return 2
        if version := required_by(tree) or hinted_by(tree, source):
            return version
        if path.stem == "__init__" and _needs_a_sibling(tree, path.parent):
            return 2
        for module in _imported(tree):
            for folder in dict.fromkeys([path.parent, script.parent]):
                files = folder / f"{module}.py", folder / module / "__init__.py"
                paths += [file for file in files if file not in paths and file.is_file()]
    return None


def version_of_module(path: Path) -> int | None:
    """The version that a module of a package shows, as it is about to be imported."""
    if path.stem == "__init__":
        return version_of_project(path)
    tree = parse_as_python3(source := path.read_bytes(), str(path))
    return 2 if tree and b"sys.path" not in source and _needs_a_sibling(tree, path.parent) else None


def _needs_a_sibling(tree: ast.Module, package: Path) -> bool:
    """Whether a package imports by its bare name a module of its own, which Python 3 would miss."""
    bare = [n.module for n in tree.body if isinstance(n, ast.ImportFrom) and not n.level]
    bare += [alias.name for n in tree.body if isinstance(n, ast.Import) for alias in n.names]
    own = (name for name in bare if name and (package / f"{name}.py").is_file())
    return any(name not in sys.modules and not find_spec(name) for name in own)


def _imported(tree: ast.Module) -> Iterator[str]:
    """The relative paths, without a suffix, of what may be modules."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = (getattr(node, "module", None) or "").split(".")
            for alias in node.names:
                parts = [part for part in (*package, *alias.name.split(".")) if part]
                yield from ("/".join(parts[: end + 1]) for end in range(len(parts)))
