"""Writing the table that a build function returned."""
