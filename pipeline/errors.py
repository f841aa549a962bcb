"""The errors that users see as plain messages."""


class UserError(Exception):
    """A fault that the user can mend. The message names the cause and the remedy."""


class UnknownIdError(UserError):
    pass


class BadFileError(Exception):
    """Why one item has no usable picture or sound."""
