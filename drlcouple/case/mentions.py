"""What a user's file names: the modules that it imports, and texts that could be paths.

Files are read and never run, since a solver may need another Python, or hours to reach an import.
"""

from __future__ import annotations

import ast
import contextlib
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

_LARGEST = 1_000_000  # bytes; a larger file is data
_SCRIPTS = {".py", ".sh"}
_SETTINGS = {".toml", ".yaml", ".yml", ".json", ".ini", ".cfg", ".xml"}
_BLANK = re.compile(r"\$?\{[^{}]*\}|\$\w+|%[\d.]*[sdfg]")  # filled in when the script runs
_HANDLES_PATHS = re.compile(r"""__file__|argv|[Pp]ath|/ *f?["']""")
_GOES_UP = re.compile(r"""dirname\([\w.]*dirname\(|pardir|["']\.\.["']|[A-Z]\.parent\b""")
# Only an ending or a beginning of its own tells a pattern of files from any other message.
_PATTERN = re.compile(r"[\w*?./-]*\.[A-Za-z]\w*|(\w[\w.-]{2}|[*/.]*\w+/|\*/\w)[\w*?./-]*")


@dataclass
class Mentions:
    modules: set[str] = field(default_factory=set)  # dotted, with the dots of a relative import
    texts: set[str] = field(default_factory=set)  # with * for what is filled in
    builds_paths: bool = False  # if not, a text such as "constant" is a word, and no folder
    climbs: int = 0  # how many folders above its own it looks

    def paths(self) -> Iterator[str]:
        """Globs, relative to some folder."""
        for text in self.texts:
            text = text.removeprefix("*/")  # HERE / "mesh"
            if text.startswith("/") or not text.strip("./*") or not text.isprintable():
                continue
            if not {"*", "?"} & set(text):
                yield text.replace("[", "[[]")
                text = f"*{text}" if re.fullmatch(r"\.\w+", text) else ""  # name + ".npz"
            if self.builds_paths and _PATTERN.fullmatch(text):
                yield text


def in_file(file: Path) -> Mentions:
    with file.open("rb") as stream:
        script = file.suffix in _SCRIPTS or stream.read(2) == b"#!"
    if not (script or file.suffix in _SETTINGS) or file.stat().st_size > _LARGEST:
        return Mentions()
    content = file.read_bytes()
    text = content.decode(errors="replace")
    if file.suffix == ".py" or re.match(r"#!.*python", text):
        # It may be written for a newer Python than this one.
        with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _in_python(ast.parse(content), text)
    return in_words(re.sub(r"(?m)^\s*#.*", "", text).splitlines(), script)


def in_words(lines: Iterable[str], script: bool) -> Mentions:
    """Of a shell script, a command or a file of settings."""
    lines = [_BLANK.sub("*", line) for line in lines]
    words = {word for line in lines for word in re.findall(r"[\w*./+-]+", line)}
    # "$(dirname "$0")"/solver.py
    texts = {*lines, *words, *(word.lstrip("/") for word in words if script)}
    return Mentions(_module_names(words) if script else set(), texts, script)


def _in_python(tree: ast.Module, source: str) -> Mentions:
    found = Mentions(builds_paths=bool(_HANDLES_PATHS.search(source)))
    nodes: list[ast.AST] = [tree]
    while nodes:
        node = nodes.pop()
        inner = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Import):
            found.modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            start = "." * node.level + (f"{node.module}." if node.module else "")
            found.modules |= {start + alias.name for alias in node.names}
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue  # a docstring names files without using them
        elif len(parts := _path_parts(node)) > 1:
            found.texts.add("/".join(_text(part) or "*" for part in parts))
            inner = [part for part in parts if not _text(part)]
        elif text := _text(node):
            found.texts.add(text)
            inner = [part for part in inner if not _text(part)]
        nodes += inner
    found.modules |= _module_names(found.texts)  # for importlib
    if "__file__" in source:
        found.texts |= {text.lstrip("/") for text in found.texts}  # here + "/mesh"
        steps = [int(number) for number in re.findall(r"\.parents\[(\d)\]", source)]
        steps += [chain.count(".") - 1 for chain in re.findall(r"(?:\.parent\b)+", source)]
        found.climbs = max([*steps, 1 if _GOES_UP.search(source) else 0])
    return found


def _path_parts(node: ast.AST) -> list[ast.AST]:
    """Of `a / b / c` and of `os.path.join(a, b, c)`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return [*_path_parts(node.left), node.right]
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("path.join"):
        return list(node.args)
    return [node]


def _text(node: ast.AST) -> str:
    if isinstance(node, ast.JoinedStr):
        return "".join(_text(part) or "*" for part in node.values)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return _BLANK.sub("*", node.value)
    return ""


def _module_names(texts: Iterable[str]) -> set[str]:
    return {text for text in texts if re.fullmatch(r"[A-Za-z_]\w*(\.[\w*]+)*", text)}
