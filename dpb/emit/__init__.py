"""A Plan as text, and that text on disk."""
