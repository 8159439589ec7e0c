from collections.abc import Sequence


class CannotStart(Exception):
    """The message says why, and what to do. `output` is what a process printed before it failed."""

    def __init__(self, message: str, output: Sequence[str] = ()) -> None:
        super().__init__("\n".join([f"{message}:", *output]) if output else message)
        self.message, self.output = message, output
