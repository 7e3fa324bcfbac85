"""What tosakit raises. A file that cannot be read or written raises Python's own `OSError`."""


class Error(Exception):
    """The base of tosakit's exceptions: the command's `error:` line as `message`, and its `help:` line as `advice`."""

    def __init__(self, message: str, advice: str | None = None) -> None:
        super().__init__(message, advice)
        self.message = message
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.message}\nhelp: {self.advice}" if self.advice else self.message


class FormatError(Error, ValueError):
    """A file is damaged, or of a format or version that tosakit does not read."""


class InvalidGraphError(Error, ValueError):
    """A TOSA graph breaks a rule of the specification."""


class UsageError(Error, ValueError):
    """An argument does not fit the model: an array of another type or shape, or an unknown name."""


class UnsupportedError(Error):
    """A model is valid, but cannot be lowered exactly, for its target, or run."""


class LimitError(Error):
    """A limit on memory, on the iterations of loops or on the size of a picture was passed."""


class UnpredictableError(Error):
    """The specification defines no result for these inputs, as when a sum overflows."""


class InternalError(Error):
    """A bug in tosakit."""
