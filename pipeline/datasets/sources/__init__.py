"""One file for each source of interactions and items."""
