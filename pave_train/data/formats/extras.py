"""The libraries that only these formats need."""

from __future__ import annotations

import importlib
from types import ModuleType

from pave_core.errors import PaveError


def optional(name: str) -> ModuleType:
    """Import an optional library, or raise a `PaveError` that says how to install it."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise PaveError(f"this needs {name}; install it with: pip install 'pave[formats]'") from None
