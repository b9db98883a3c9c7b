"""What a run leaves behind, and the figures drawn from it."""
