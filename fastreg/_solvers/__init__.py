"""From tasks to solutions. `engine` chooses the method."""
