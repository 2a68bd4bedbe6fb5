"""An example is what a user copies, so it names nothing that may change without notice."""

import ast
import re

import pytest

from gallery import EXAMPLES

ROOT = EXAMPLES.parent
# Read and not imported, since an adapter needs its solver's libraries.
SOURCES = {
    "drlcouple": "drlcouple",
    "drlcouple.agent": "drlcouple/agent",
    "drlcouple.gym": "drlcouple/gym",
    "drlcouple_agents": "agents/drlcouple_agents",
    "drlcouple_fenics": "adapters/fenics/drlcouple_fenics",
}


def exported(folder):
    text = (ROOT / folder / "__init__.py").read_text()
    return ast.literal_eval(re.search(r"__all__ = (\[.*?\])", text, re.DOTALL)[1])


PUBLIC = {f"{module}.{name}" for module, folder in SOURCES.items() for name in exported(folder)}


def private_names(source):
    nodes = list(ast.walk(ast.parse(source)))
    names, bound = set(), {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                names.add(name := prefix + alias.name)
                top = alias.name.partition(".")[0]
                bound[alias.asname or top] = name if alias.asname else prefix + top
    for node in nodes:
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            if bound.get(first) in SOURCES and re.fullmatch(r"[\w.]+", rest):
                names.add(f"{bound[first]}.{rest}")
    return {
        name
        for name in names - SOURCES.keys()
        if name.startswith("drlcouple") and not any(f"{name}.".startswith(f"{p}.") for p in PUBLIC)
    }


def test_examples_use_public_names_only():
    found = {file: private_names(file.read_text()) for file in EXAMPLES.rglob("*.py")}
    assert found and not {file: names for file, names in found.items() if names}


@pytest.mark.parametrize(
    "source",
    [
        "from drlcouple.system.cache import cached",
        "from drlcouple import api",
        "from drlcouple.agent import scaling",
        "def f(): import drlcouple_agents.ppo",
        "import drlcouple as d; d.wire.client.connect()",
        "from drlcouple import agent; agent.spec.Spec",
    ],
)
def test_a_private_name_is_noticed(source):
    assert private_names(source)
