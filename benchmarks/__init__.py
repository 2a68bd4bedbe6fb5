"""Measurements beside the peers. Each module's `run` returns its section of the results."""
