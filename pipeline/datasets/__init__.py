"""From tables to a `Dataset`: sources, reading, fetching and preparing."""
