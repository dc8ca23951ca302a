"""Optional dependencies, imported when a feature first needs them."""

from importlib import import_module
from typing import Any

from twtl._errors import TwtlError


def require(module: str) -> Any:
    """The module of that name, or an error that says what to install."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise TwtlError(f"this needs {package} ({error}). Run: pip install {package}") from error
