class InputError(ValueError):
    """Something the user can mend. The message names the file or option, and the cause."""


def one_line(text: object) -> str:
    """Text that cannot break a line or steer a terminal, wherever it came from."""
    return " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())
