"""The errors of project operations. No message contains a translator's text or a password."""

from wlac.errors import WlacError


class ProjectNotFoundError(WlacError):
    def __init__(self, message: str = "project: there is no such project") -> None:
        super().__init__(message)


class InvalidProjectNameError(WlacError):
    pass


class ProjectConflictError(WlacError):
    """A concurrent write, such as a deletion, invalidated an operation of several transactions."""


class ProjectStorageError(WlacError):
    """The store or the index cannot be read or written, e.g. because it is full or corrupt."""


class DatabaseUnavailableError(WlacError):
    """The store does not respond. An interrupted write may or may not have been committed."""


class ImportInterruptedError(DatabaseUnavailableError, ProjectConflictError):
    def __init__(self, message: str = "project: the import was interrupted; send it again") -> None:
        super().__init__(message)


class IndexNotReadyError(WlacError):
    def __init__(self, message: str = "project: its search index is being built") -> None:
        super().__init__(message)
