"""The file formats and the content-keyed cache."""
