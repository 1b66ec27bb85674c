"""The path algorithm: many values of lam on few columns, proven optimal over all columns."""
