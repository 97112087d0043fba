"""The errors and the warning that seqlm raises."""


class SeqlmError(Exception):
    """The base class of every error that seqlm raises on purpose."""


class ArgumentError(SeqlmError, ValueError):
    """An argument has a value that cannot be used."""


class InputError(SeqlmError, ValueError):
    """A file or a batch of data is malformed, or cannot be read."""


class IncompatibleStateError(SeqlmError):
    """A state file does not fit the object that loads it."""


class NumberError(SeqlmError, ArithmeticError):
    """A result that must be finite is not."""


class ExportError(SeqlmError):
    """A function cannot be exported, or its export gives other results."""


class DeviceError(SeqlmError, RuntimeError):
    """A device that was asked for is absent."""


class TheanoConfigurationError(SeqlmError):
    """The precision does not suit the device. The name is TheanoLM's."""


class SeqlmWarning(UserWarning):
    """seqlm goes on, but not quite as asked."""
