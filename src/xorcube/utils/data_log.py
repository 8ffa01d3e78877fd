"""The log of decisions about a user's data, such as skipped rows and imputed values.

A message or an error names a parameter in backticks, as in `drop` or `decimal=','`. The command
line shows its own option instead.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_active_messages: ContextVar[list[str] | None] = ContextVar("messages", default=None)


class _CollectingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if (messages := _active_messages.get()) is not None:
            messages.append(record.getMessage())


logger = logging.getLogger("xorcube.data")
logger.setLevel(logging.INFO)  # reports include these messages, whatever the root logger's level
logger.addHandler(_CollectingHandler())


@contextmanager
def collect_messages() -> Iterator[list[str]]:
    """Yield a list that receives this context's messages. Only the innermost list receives one."""
    messages: list[str] = []
    token = _active_messages.set(messages)
    try:
        yield messages
    finally:
        _active_messages.reset(token)
