"""The case file, and the user's Python that it names."""
