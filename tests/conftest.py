import os
import signal

import pytest

from drlcouple.launch.conda import conda_environment, conda_tool
from gallery import EXAMPLES
from needs import require
from scripted import ScriptedServer

# A shell's background job ignores Ctrl-C, and so would the servers that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def conda_env():
    """A function from an environment.yml to the variables under which it is active."""

    def activate(file):
        require(conda_tool(), "needs micromamba, mamba or conda")
        return conda_environment(file, os.environ)

    return activate


@pytest.fixture(scope="session")
def fenics_env(conda_env):
    return conda_env(EXAMPLES / "cylinder-fenics/environment.yml")


@pytest.fixture
def server(request):
    with ScriptedServer(curve=getattr(request, "param", "ipc") == "curve") as server:
        yield server


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The temporary folder, where a failed check or build leaves its logs."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def rollouts(monkeypatch):
    """Every rollout that PPO learns from, as it comes."""
    from drlcouple_agents.ppo import PPO

    seen, learn = [], PPO.learn

    def record(self, segments, *rest):
        seen.append(segments)
        return learn(self, segments, *rest)

    monkeypatch.setattr(PPO, "learn", record)
    return seen
