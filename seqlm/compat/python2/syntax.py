"""Respell Python 2's syntax as Python 3's. Every statement stays on its line."""

import ast
import re
from typing import Any

from fissix import pygram, pytree
from fissix.fixer_util import is_tuple
from fissix.pgen2 import driver, parse, token, tokenize

from seqlm.compat.helpers import name_of
from seqlm.compat.python2 import operators, printing
from seqlm.compat.python2.dialect import has_new_syntax
from seqlm.compat.python2.strings import from_latin1

Node = Any  # fissix has no annotations

_STAND_IN = "_seqlm_"
_NEW_KEYWORDS = {"async", "await"}
_PRINT_FUNCTION = re.compile(r"^from\s+__future__\s+import\s[\w\s,(\\]*\bprint_function", re.M)
_UNICODE_LITERALS = re.compile(r"^from\s+__future__\s+import\s[\w\s,(\\]*\bunicode_literals", re.M)


def parse_as_python2(text: str, path: str, encoding: str) -> ast.Module:
    """The tree of the Python 3 that has the same statements. Its meaning is still Python 3's.

    A `unicode` literal has the kind "u". A `str` has its bytes in the file's `encoding`.
    """
    has_function = _PRINT_FUNCTION.search(text)
    grammar = pygram.python_grammar_no_print_statement if has_function else pygram.python_grammar
    try:
        old = driver.Driver(grammar, pytree.convert).parse_string(f"{text}\n")
    except parse.ParseError as error:
        raise _likelier_error(text, path, *error.context[1]) from None
    except tokenize.TokenError as error:
        raise _likelier_error(text, path, *error.args[1]) from None
    except IndentationError as error:
        raise _likelier_error(text, path, error.lineno or 1, 0) from None
    unicode_literals = bool(_UNICODE_LITERALS.search(text))
    for leaf in old.leaves():
        _respell_token(leaf)
    strings = [leaf for leaf in old.leaves() if leaf.type == token.STRING]
    kinds = [_is_unicode(leaf, unicode_literals) for leaf in strings]
    for leaf, is_unicode in zip(strings, kinds, strict=True):
        leaf.value = _as_unicode(leaf.value) if is_unicode else _as_latin1(leaf.value, encoding)
    for node in list(old.post_order()):
        if respell := _RESPELLINGS.get(pytree.type_repr(node.type)):
            respell(node)
    tree = ast.parse(str(old), path)
    if has_new_syntax(tree):  # this is Python 3 after all, with a fault
        compile(text, path, "exec", dont_inherit=True)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and not node.kind:
            node.value = from_latin1(node.value)
    for node in list(ast.walk(tree)):
        _unpack(node)
    return tree


def _likelier_error(text: str, path: str, line: int, column: int) -> SyntaxError:
    """Neither Python parses the file. The one that gets further has found the fault."""
    try:
        compile(text, path, "exec", dont_inherit=True)
    except SyntaxError as error:
        if (error.lineno or 0) >= line and "'print'" not in error.msg:
            return error
    shown = "".join(text.split("\n")[line - 1 : line])
    return SyntaxError("invalid syntax", (path, line, column + 1, shown))


def _respell_token(leaf: Node) -> None:
    leaf.prefix = leaf.prefix.expandtabs(8)
    if leaf.type == token.INDENT:
        leaf.value = leaf.value.expandtabs(8)
    elif leaf.type == token.NUMBER:
        leaf.value = re.sub(r"^0(?=\d+$)", "0o", leaf.value.rstrip("lL"))
    elif leaf.type == token.NOTEQUAL:
        leaf.value = "!="
    elif leaf.type == token.BACKQUOTE:
        leaf.value = "repr((" if leaf.prev_sibling is None else "))"
    elif leaf.type == token.NAME and leaf.value in _NEW_KEYWORDS:
        leaf.value += "_"
    elif leaf.value == "print" and pytree.type_repr(leaf.parent.type) == "simple_stmt":
        leaf.value = f"{name_of(printing.Printer)}().end()"


def _prefix_and_body(literal: str) -> tuple[str, str]:
    body = literal.lstrip("bBfFrRuU")
    return literal.removesuffix(body).lower(), body


def _is_unicode(leaf: Node, unicode_literals: bool) -> bool:
    """Literals that stand side by side are one, which is `unicode` if any of them is."""
    siblings = leaf.parent.children
    joined = siblings if all(part.type == token.STRING for part in siblings) else [leaf]
    prefixes = [_prefix_and_body(part.value)[0] for part in joined]
    return any("u" in prefix or (unicode_literals and "b" not in prefix) for prefix in prefixes)


def _as_unicode(literal: str) -> str:
    def escaped(pair: re.Match[str]) -> str:
        """A raw literal had only the escapes that give a character by its number."""
        if pair[1] in "uU":
            return pair[0]
        return "\\\\" + {"\n": "\\n\\", "\\": "\\", "'": "\\", '"': "\\"}.get(pair[1], "") + pair[1]

    prefix, body = _prefix_and_body(literal)
    return "u" + (re.sub(r"(?s)\\(.)", escaped, body) if "r" in prefix else body)


def _as_latin1(literal: str, encoding: str) -> str:
    prefix, body = _prefix_and_body(literal)
    body = body.encode(encoding).decode("latin-1")
    if "r" not in prefix:  # these were no escapes
        body = re.sub(r"\\.", lambda pair: "\\" * (pair[0][1] in "NuU") + pair[0], body)
    return prefix.replace("b", "") + body


def _append(node: Node, text: str) -> None:
    *_, last = node.leaves()
    last.value += text


def _prepend(node: Node, text: str) -> None:
    first = next(node.leaves())
    first.value = text + first.value


def _print(node: Node) -> None:
    """`print >>f, a, b` becomes `Printer(f).item(a).item(b).end()`."""
    keyword, *parts = node.children
    keyword.value = f"{name_of(printing.Printer)}("
    if parts[0].type == token.RIGHTSHIFT:
        parts[0].value = ""
    else:
        keyword.value += ").item("
    for comma in (part for part in parts[:-1] if part.type == token.COMMA):
        comma.value = ").item("
    if parts[-1].type == token.COMMA:
        parts[-1].value = ")"
    else:
        _append(node, ").end()")


def _exec(node: Node) -> None:
    keyword, code, *scopes = node.children
    if scopes:
        scopes[0].value = ","
    keyword.value = "exec(*" if is_tuple(code) else "exec("
    _append(node, ")")


def _raise(node: Node) -> None:
    keyword, *parts = node.children
    if len(parts) > 1 and parts[1].type == token.COMMA:
        keyword.value += f" {name_of(operators.exception)}("
        _append(node, ")")


def _except(node: Node) -> None:
    if len(node.children) == 4:
        *_, separator, target = node.children
        separator.value = " as "
        if target.type != token.NAME:
            _stand_in_for(target)


def _stand_in_for(target: Node) -> None:
    """Python 3 wants a name here. This one holds the target, which `_unpack` then assigns."""
    if pytree.type_repr(target.parent.type) not in ("tfplist", "vfplist", "tfpdef", "vfpdef"):
        name = f" {_STAND_IN}" + " ".join(leaf.value for leaf in target.leaves()).encode().hex()
        for leaf in target.leaves():
            leaf.value, name = name, ""


def _unpack(node: ast.AST) -> None:
    """Assign the targets that `_stand_in_for` took out of a `def` or an `except`."""
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        names = [parameter.arg for parameter in node.args.args]
    elif isinstance(node, ast.ExceptHandler):
        names = [node.name or ""]
    else:
        return
    for name in (name for name in names if name.startswith(_STAND_IN)):
        target = bytes.fromhex(name.removeprefix(_STAND_IN)).decode()
        if isinstance(node, ast.Lambda):
            added: Any = _at(node, f"[0 for {target} in [{name}]][0]").value
            added.value.elt, node.body = node.body, added
        else:
            arguments = isinstance(node, ast.ExceptHandler) and target.startswith("(")
            first = isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None
            node.body.insert(first, _at(node, f"{target} = {name}{'.args' * arguments}"))


def _at(place: ast.AST, statement: str) -> Any:
    [tree] = ast.parse(statement).body
    for node in ast.walk(tree):
        ast.copy_location(node, place)
    return tree


def _bare_tuple(node: Node) -> None:
    """As in `[x for x in 1, 2]`."""
    _prepend(node, "(")
    _append(node, ")")


_RESPELLINGS = {
    "except_clause": _except,
    "exec_stmt": _exec,
    "print_stmt": _print,
    "raise_stmt": _raise,
    "testlist_safe": _bare_tuple,
    "tfpdef": _stand_in_for,
    "vfpdef": _stand_in_for,
}
