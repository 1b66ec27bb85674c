"""From the arguments of a call to a checked problem, or to an error that names the cause."""
