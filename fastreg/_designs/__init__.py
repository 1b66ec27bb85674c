"""The only code that knows how X is stored."""
