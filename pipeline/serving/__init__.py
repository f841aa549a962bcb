"""Fitted models in use: saved, loaded, asked and exported."""
