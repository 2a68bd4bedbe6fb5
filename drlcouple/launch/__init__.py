"""Preparing a case, and starting its solvers on one machine or many."""
