"""The exceptions that API calls raise. They are the same for every transport."""


class Error(Exception):
    """The base class of all asktell exceptions."""


class InvalidArgument(Error, ValueError):
    """The input is invalid. The message starts with the invalid field's name, and nothing was changed."""


class NotFound(Error, LookupError):
    """The study or trial does not exist."""


class Conflict(Error):
    """The call conflicts with the stored state, and nothing was changed."""


class StudyFinished(Error):
    """The study has no more trials to assign. The message gives the reason."""


class PermissionDenied(Error):
    """The token is missing or invalid, or its permissions do not include this call."""


class Unavailable(Error):
    """The server or its database was unreachable, or could not store the change."""

    def __init__(self, *args: object, is_locked: bool = False) -> None:
        super().__init__(*args)
        self.is_locked = is_locked
        """Whether the only cause is that another process holds the SQLite file's lock."""


class BrokenWorker(Error):
    """This worker cannot evaluate any point, so it has stopped and released its trials."""
