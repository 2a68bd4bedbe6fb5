"""A trained policy in use: served, called from Python, or exported."""
