"""Work around DVC runs: previewing one, comparing two, sweeping many, screening extractors."""
