"""From tables to a `Shop`: sources, reading, fetching and preparing."""
