"""`drlcouple gym module:Name-v0`, for an environment that is not installed."""

from drlcouple.training.train import train
from running import CLI, rows, write_case

MODULE = """
import gymnasium
gymnasium.register("Mine-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=5)
"""


def test_a_module_beside_the_case_file_is_found(tmp_path):
    (case := tmp_path / "case").mkdir()
    (case / "mine.py").write_text(MODULE)
    text = "count = 1\n[agent]\nsteps = 20\nrollout_steps = 10\nvalidate_every = 0"
    write_case(case, [*CLI, "gym", "mine:Mine-v0"], text)
    assert {row["steps"] for row in rows(train(case, tmp_path / "run").folder)} == {"5"}
