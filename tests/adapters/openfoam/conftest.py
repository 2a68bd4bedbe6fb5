from pathlib import Path

import pytest
from foam_case import FoamCase

from drlcouple.launch.build import build
from gallery import EXAMPLES

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def foam_env(conda_env):
    env = conda_env(EXAMPLES / "cylinder-openfoam/environment.yml")
    return env | build("openfoam", env)


@pytest.fixture(scope="session")
def meshed_channel(foam_env, tmp_path_factory):
    case = FoamCase(HERE / "channel", tmp_path_factory.mktemp("openfoam") / "channel", foam_env)
    case.run("blockMesh")
    return case.folder


@pytest.fixture
def channel(meshed_channel, foam_env, tmp_path):
    """A channel whose ceiling slides at the speed of the control `lid`, set every 4 time steps."""
    return FoamCase(meshed_channel, tmp_path / "channel", foam_env)
