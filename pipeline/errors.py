"""The error that commands show as a plain message."""


class UserError(Exception):
    """A fault that the user can mend. The message names the cause and the remedy."""
