"""Saker's errors, its log and the progress of long work."""

import logging
import sys
from collections.abc import Callable

Progress = Callable[[str, float], None]

_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING)
_BAR_WIDTH = 30

logger = logging.getLogger("saker")
_progress: Progress | None = None


class Error(RuntimeError):
    """A model, an input or an option that Saker cannot use, or a run that failed."""

    __module__ = "saker"


def log(level: int, message: str) -> None:
    logger.log(_LEVELS[level], "%s", message)


def set_progress(callback: Progress | None) -> None:
    """Has `callback(task, share)` told how far tuning and calibration are, from 0 to 1.

    What it raises stops the work. None restores the bar on a terminal, and the log elsewhere.
    """
    global _progress
    _progress = callback


def show_progress(task: str, share: float) -> None:
    if _progress is not None:
        _progress(task, share)
    elif sys.stderr is not None and sys.stderr.isatty():
        bar = f"{task} [{'#' * round(share * _BAR_WIDTH):<{_BAR_WIDTH}}] {share:4.0%}"
        print("\r\x1b[K", bar if share < 1 else "", sep="", end="", file=sys.stderr, flush=True)
    else:
        logger.info("%s: %.0f%%", task, 100 * share)
