"""Optimising a design: what each step tried, what that was worth, and which was best."""
