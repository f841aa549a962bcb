"""The errors that users see as plain messages."""


class UserError(Exception):
    """A fault that the user can mend. The message names the cause and the remedy."""


class UnknownIdError(UserError):
    pass


class LargeRemovalError(UserError):
    """The tables lack much of a model. The caller adds how to go on all the same."""


class BadFileError(Exception):
    """Why one item has no usable picture or sound."""


class UnreachableError(BadFileError):
    """The file may well be there, but its host does not give it now."""


class UnreadableError(UserError):
    """An encoder does not know the language of the text."""


class NoContentError(UserError):
    """An encoder was named for a modality that no item has."""
