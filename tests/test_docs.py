"""The docs' links lead somewhere, their case files load, and the tutorial runs."""

import re

import pytest
import tomli

from drlcouple.agent import AgentSettings, agent_names, find_agent
from drlcouple.case.reading import build_case
from drlcouple.case.settings import SolverSettings, TaskSettings
from pages import ROOT, blocks, typed

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


@pages
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page_and_example():
    text = (ROOT / "README.md").read_text()
    wanted = [*ROOT.glob("docs/*.md"), *(path.parent for path in ROOT.glob("examples/*/case.toml"))]
    assert [path.name for path in wanted if f"({path.relative_to(ROOT)})" not in text] == []


def test_case_files_in_the_docs_load():
    tables = [tomli.loads(block) for page in PAGES for block in blocks(page, "toml")]
    cases = [build_case(table, ROOT) for table in tables if "project" not in table]
    assert len(cases) > 5


def test_every_key_is_documented():
    text = " ".join(map(prose, PAGES))
    kinds = [SolverSettings, TaskSettings, AgentSettings]
    kinds += [find_agent(name).Settings for name in agent_names()]
    keys = {key for kind in kinds for key in kind.__struct_fields__}
    assert [key for key in keys if not re.search(rf"`(\w+\.)?{key}`", text)] == []


def test_the_tutorial_runs(tmp_path):
    """From the example to the export, with a shorter training."""
    steps = [b for b in blocks("tutorial.md", "sh")[1:] if "--tutorial" not in b]
    script = "".join(steps).replace("--out run", "--out run --steps 640")
    done = typed(script, tmp_path)
    assert "Found no fault." in done.stdout
    assert {"report.html", "policy.onnx"} <= {path.name for path in (tmp_path / "run").iterdir()}
