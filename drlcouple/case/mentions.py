"""What a user's file names: modules, variables, and texts that could be paths.

Files are read and never run, since a solver may need another Python, or hours to reach an import.
"""

from __future__ import annotations

import ast
import contextlib
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

_LARGEST_CODE, _LARGEST_TEXT = 1_000_000, 1 << 18  # bytes; larger files hold meshes and fields
_SCRIPTS = {".py", ".sh"}
_SETTINGS = {".toml", ".yaml", ".yml", ".json", ".ini", ".cfg", ".xml"}

_COMMENT = re.compile(r"^[ \t]*(#[ \t](?![ \t]*include)|##|#SBATCH|//).*", re.MULTILINE)
_WORD = re.compile(r"[\w*?./~+@-]+")
_QUOTED = re.compile(r""""([^"\n]{1,500})"|'([^'\n]{1,500})'""")
_BLANK = re.compile(r"""\$?\{[^{}\s"]*\}|\$\w+|%[\d.]*[sdfg]""")  # filled in when a script runs
_PATTERN = re.compile(r"\w{3}|\.[A-Za-z]|\w/|/\w")  # which x*y lacks
_EXPANSION = re.compile(r"\$(\w+)|\$\{(\w+)(?::?[-=]([^{}]*)|:?\?[^{}]*)?\}")
_CAPITALS = re.compile(r"\b[A-Z][A-Z0-9_]+\b")
_GETENV = re.compile(r"env\w*(?:\.get)?\W+(\w+)")
_IMPORT = re.compile(r"(?:\bfrom +([\w.]+) +)?\bimport +([\w., ]+)")
_MODULE_BY_NAME = re.compile(r"(?: -m +|import_module\(\W)([\w.]+)")
_HANDLES_PATHS = re.compile(r"""__file__|argv|[Pp]ath|/ *f?["']""")
_STEP_UP = re.compile(
    r"""\b\w+(?=\.parent\b(?!\.mkdir))|pardir|["']\.\.["']"""
    r"|dirname\((?!__file__|[\w.]*path\(__file__)\w*"
)


@dataclass
class Mentions:
    texts: set[str] = field(default_factory=set)  # with * for what is filled in
    modules: set[str] = field(default_factory=set)  # dotted, with the dots of a relative import
    variables: set[str] = field(default_factory=set)
    script: bool = True  # or a file of settings
    builds_paths: bool = True  # if not, a text such as "constant" is a word, and no folder
    climbs: int = 0  # how many folders above its own it looks

    def paths(self) -> list[str]:
        """Globs from some folder. A leading slash may join them to it, as in here + "/mesh"."""
        return sorted({path.lstrip("/") for text in self.texts for path in self._readings(text)})

    def absolute_paths(self) -> list[str]:
        """Globs from the root."""
        texts = {os.path.expanduser(text) for text in self.texts if text.isprintable()}  # noqa: PTH111
        return Mentions({text for text in texts if text.startswith("/")}).paths()

    def _readings(self, text: str) -> Iterator[str]:
        text = text.removeprefix("*/").replace("[", "[[]")  # HERE / "mesh"
        if not (text.strip("./*") and text.isprintable()):
            return
        if "*" not in text and "?" not in text:
            yield text
            text = f"*{text}" if re.fullmatch(r"\.[A-Za-z]\w*", text) else ""  # name + ".npz"
        if self.builds_paths and _PATTERN.search(text):
            yield text

    def possible_modules(self) -> list[str]:
        """With every text that could be handed to importlib."""
        names = {text for text in self.texts if re.fullmatch(r"[A-Za-z_]\w*(\.[\w*]+)*", text)}
        return sorted(self.modules | names) if self.script else []


def in_file(file: Path, env: Mapping[str, str], every_word: bool = False) -> Mentions:
    """Of a script or a file of settings. `env` has the variables that are known.

    With `every_word`, any text file is read, and so is each word within Python's strings.
    """
    with file.open("rb") as stream:
        script = file.suffix in _SCRIPTS or stream.read(2) == b"#!"
    if script or file.suffix in _SETTINGS:
        largest = _LARGEST_CODE
    else:
        largest = _LARGEST_TEXT if every_word else 0
    if file.stat().st_size > largest or b"\0" in (content := file.read_bytes()):
        return Mentions()
    source = os.fsdecode(content)
    if file.suffix == ".py" or re.match(r"#!.*python", source):
        # It may be written for a newer Python than this one.
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            return _in_python(content, env, every_word)
    found = _in_text(_COMMENT.sub("", source), env)
    found.script = found.builds_paths = script or every_word
    found.climbs = _climbs(source)
    return found


def in_command(words: Sequence[str], env: Mapping[str, str]) -> Mentions:
    found = _in_text(" ".join(words), env)
    found.texts |= {_BLANK.sub("*", word) for word in words}  # which may hold spaces
    return found


def _in_text(text: str, env: Mapping[str, str]) -> Mentions:
    found = Mentions(modules={f"{name}.__main__" for name in _MODULE_BY_NAME.findall(text)})
    for package, names in _IMPORT.findall(text):
        found.modules |= {f"{package}.{name}".lstrip(".") for name in re.findall(r"[\w.]+", names)}

    # A variable that is not expanded here may still be read, and its value be a path.
    rest = _EXPANSION.sub("", text)
    read = env.keys() & {*_CAPITALS.findall(rest), *_GETENV.findall(rest)}
    expanded = env.keys() & {match[1] or match[2] for match in _EXPANSION.finditer(text)}
    found.variables, found.texts = read | expanded, {env[name] for name in read}

    # The script may set a variable itself, so a default is only one of its values.
    with_blanks = _EXPANSION.sub(lambda match: env.get(match[1] or match[2], "*"), text)
    with_defaults = _EXPANSION.sub(lambda m: env.get(m[1] or m[2], m[3] or "*"), text)
    for filled in {with_blanks, with_defaults}:
        filled = _BLANK.sub("*", filled)
        found.texts |= {*_WORD.findall(filled), *map("".join, _QUOTED.findall(filled))}
    if re.search(r"#include(Etc|Func)", text):
        found.texts.add("~/.OpenFOAM")
    return found


def _in_python(content: bytes, env: Mapping[str, str], every_word: bool) -> Mentions:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        modules, strings = _imports_and_strings(ast.parse(content))
    source = os.fsdecode(content)
    found = Mentions(builds_paths=bool(_HANDLES_PATHS.search(source)))
    if every_word:
        lookups = re.findall(r"^#!.*|(?:environ|getenv|import_module)\b.*", source)
        found = _in_text("\n".join([*strings, *lookups]), env)
    found.texts |= {_BLANK.sub("*", string) for string in strings}
    found.modules |= modules
    found.climbs = _climbs(source)
    return found


def _imports_and_strings(tree: ast.Module) -> tuple[set[str], list[str]]:
    modules: set[str] = set()
    strings: list[str] = []
    nodes: list[ast.AST] = [tree]
    while nodes:
        node = nodes.pop()
        inner = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            start = "." * node.level + (f"{node.module}." if node.module else "")
            modules |= {start + alias.name for alias in node.names}
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue  # a docstring names files without using them
        elif len(parts := _path_parts(node)) > 1:
            strings.append("/".join(_string(part) or "*" for part in parts))
            inner = [part for part in parts if not _string(part)]
        elif string := _string(node):
            strings.append(string)
            inner = [part for part in inner if not _string(part)]
        nodes += inner
    return modules, strings


def _path_parts(node: ast.AST) -> list[ast.AST]:
    """Of `a / b / c` and of `os.path.join(a, b, c)`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return [*_path_parts(node.left), node.right]
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("path.join"):
        return list(node.args)
    return [node]


def _string(node: ast.AST) -> str:
    if isinstance(node, ast.JoinedStr):
        return "".join(_string(part) or "*" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _climbs(source: str) -> int:
    """The first step up from a script only reaches its own folder."""
    if not re.search(r"__file__|__FILE__|argv", source):
        return 0
    heights = [int(number) for number in re.findall(r"\.parents\[(\d)\]", source)]
    heights += [chain.count(".") - 1 for chain in re.findall(r"(?:\.parent\b)+", source)]
    single_steps = set(_STEP_UP.findall(source))  # which may or may not follow each other
    return max([*heights, min(len(single_steps), 2)])
