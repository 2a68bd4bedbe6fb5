import os

import pytest
from needs import require

from drlcouple.conda import conda_environment, conda_tool


@pytest.fixture(scope="session")
def conda_env():
    """A function from an environment.yml to the variables under which it is active."""

    def activate(file):
        require(conda_tool(), "needs micromamba, mamba or conda")
        return conda_environment(file, os.environ)

    return activate
