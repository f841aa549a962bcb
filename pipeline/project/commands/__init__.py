"""What the commands do with a run's models and data."""
