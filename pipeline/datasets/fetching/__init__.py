"""Get datasets, pictures and sounds from files and addresses."""
