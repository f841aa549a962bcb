"""The mark of what a saved file may hold."""


class Savable:
    """Only its subclasses are saved, and only they can be made from a file."""
