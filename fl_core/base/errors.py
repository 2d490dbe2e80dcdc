"""The ways a command can end badly. Each carries its exit status and a message for the user."""


class Problem(Exception):
    """An error to show to the user without a traceback."""

    exit_status = 1


class Failed(Problem):
    """Something was checked and found wrong, or was refused."""


class BadInput(Problem):
    """The user's command, file or data cannot be used as given."""

    exit_status = 2


class Unavailable(Problem):
    """Something could not be reached or found, so nothing was decided."""

    exit_status = 3


class TooNew(Problem):
    """Something follows rules that came after this release, so nothing was decided. Trying again cannot help."""

    exit_status = 3


def require_format(what: object, found: object, readable: int) -> None:
    if found != readable:
        raise BadInput(f"{what} has format {found}, and this release reads format {readable}")
