"""Solvers for a batch of lams on a working set. They never see the rest of X."""
