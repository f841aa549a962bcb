"""Read a table as its owner saved it, and find the roles of its columns."""
