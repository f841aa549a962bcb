"""Work across DVC experiments: comparing two, sweeping many, and screening extractors."""
