"""Coupling a user's OpenFOAM case without changing any of its files."""
