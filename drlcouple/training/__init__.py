"""`train`, `serve` and `submit`."""
