"""A fitted model as it is saved, asked and kept up to date."""
