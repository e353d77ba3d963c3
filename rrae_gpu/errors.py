"""Errors that carry a message for the user, and the exit code that goes with it."""


class RraeError(Exception):
    """A failure with a known cause."""

    exit_code = 1


class InputError(RraeError, ValueError):
    """A bad option, config, file or array."""

    exit_code = 2


class DamagedFileError(InputError):
    """A file that cannot be parsed."""


class DeviceError(InputError):
    """The requested device cannot be used."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch raises a RuntimeError for it, on either device."""
    phrases = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
    )
