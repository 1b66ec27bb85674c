"""What only squared error allows. `shortcuts.py` is the one way in."""
