"""Lists, embeddings and data in the formats of other tools."""
