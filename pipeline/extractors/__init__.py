"""Frozen encoders of pictures and text, and their catalogue."""
