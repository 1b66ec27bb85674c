"""What results do: predict, print, draw, and go to a file and back."""
