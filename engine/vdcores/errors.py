"""The two ways in which the library says no."""


class InputError(ValueError):
    """The user's file, model or setting cannot be used. The message names the cause and the mend."""


class RunError(RuntimeError):
    """A program failed its verification, its run or its check of values."""
