"""A Plan as people read it."""
