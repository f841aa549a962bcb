"""Sources of interactions and items, filters and splits."""
