"""Compiled loops. They check no bounds, allocate nothing and release the GIL."""
