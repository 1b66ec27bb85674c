"""What is to be solved, and what comes back. Nothing here solves anything."""
