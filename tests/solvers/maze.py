"""A solver whose state is a pair of integers: find the far corner of a grid, past a wall."""

import numpy as np

import drlcouple

MOVES = np.array([(-1, 0), (0, -1), (1, 0), (0, 1)])
SIZE, WALL = 6, {(2, 0), (2, 1), (2, 2), (2, 3), (4, 2), (4, 3), (4, 4), (4, 5)}
SHORTEST = 16


def main():
    with drlcouple.connect({"move": drlcouple.Choice(4)}) as link:
        for episode in link:
            cell, there = np.zeros(2, int), False
            while controls := episode.exchange({"cell": cell, "reward": -1.0}, terminated=there):
                moved = (cell + MOVES[controls["move"]]).clip(0, SIZE - 1)
                cell = cell if tuple(moved) in WALL else moved
                there = bool((cell == SIZE - 1).all())


if __name__ == "__main__":
    main()
