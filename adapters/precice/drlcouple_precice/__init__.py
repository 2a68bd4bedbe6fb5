"""A preCICE participant that stands for the controller. The launcher runs it as the solver."""
