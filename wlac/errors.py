"""The user-facing exception, and formatting of validation errors."""

from pydantic import ValidationError


class WlacError(Exception):
    """An error shown as one line, without a traceback. It never contains a translator's text."""


def format_validation_error(error: ValidationError) -> str:
    """Return `field: message` for the first five errors, without the input values."""
    details = error.errors(include_input=False, include_url=False)[:5]
    return "; ".join(
        f"{'.'.join(map(str, detail['loc']))[:80]}: {detail['msg']}".removeprefix(": ")
        for detail in details
    )
