"""Where solvers run, and the programs that start them there."""
