"""The error for anything that a user can mend."""

from collections.abc import Sequence


class GroundingError(Exception):
    """Bad input or a missing resource. The message names the cause and the remedy; commands print it alone."""


class OtherFormatError(GroundingError):
    """The input is not just wrong in some place, but seems to be of another kind."""


class StoppedError(GroundingError):
    """The user or the scheduler has stopped the program."""


def listed(names: Sequence[str], most: int = 10) -> str:
    """Name the first few of many things."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def first_line(error: BaseException) -> str:
    """Shorten a library's error to fit inside one of ours."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def check_format_version(found: object, supported: int, what: object) -> None:
    """Refuse a stored file that this release cannot be sure to read whole."""
    if not isinstance(found, int):
        raise GroundingError(f"{what} has no format version, so it was not written by this program.")
    if found > supported:
        raise GroundingError(
            f"{what} has format version {found}, and this release reads up to {supported}. Upgrade the package."
        )
