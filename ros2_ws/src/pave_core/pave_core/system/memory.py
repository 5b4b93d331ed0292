"""Keeping freed memory in the process.

glibc hands every large block back at once, and the kernel then clears the next one's pages one by one.
"""

from __future__ import annotations

import ctypes

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4


def keep_freed_tensors() -> None:
    """Make glibc keep freed blocks of any size for reuse, in a process that trains."""
    _set({_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1})


def keep_freed_images() -> None:
    """Make glibc keep freed blocks of a decoded image's size. Clearing new pages can take longer than decoding."""
    _set({_M_MMAP_THRESHOLD: 32 << 20, _M_TRIM_THRESHOLD: 128 << 20})


def _set(options: dict[int, int]) -> None:
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        for option, value in options.items():
            mallopt(option, value)
