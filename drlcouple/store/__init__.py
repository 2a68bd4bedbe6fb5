"""The run folder. Each file has one module that reads and writes it."""
