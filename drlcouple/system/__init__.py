"""Processes, files and messages: the plumbing under every other package."""
