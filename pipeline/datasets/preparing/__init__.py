"""From a source's tables to the rows and inputs of an experiment: describe, filter, split."""
