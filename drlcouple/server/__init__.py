"""Solvers in their slots, and the one loop that plays episodes on them."""
