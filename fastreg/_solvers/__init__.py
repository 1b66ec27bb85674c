"""From tasks to solutions. `dispatch.py` is the one way in."""
