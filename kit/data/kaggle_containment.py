"""Makes the `kaggle` package safe to call: silent, and unable to hang."""

import io
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

TIMEOUT = 60  # seconds of silence on a connection, however long the whole transfer takes


@contextmanager
def contained() -> Iterator[None]:
    """Changes process-wide state for the length of the block, since the package has no options.

    It opens sessions of its own, on import and for uploads, so the timeout has to go on the class.
    What it prints and logs can hold signed URLs and, under VERBOSE, the credentials themselves.
    """
    from unittest.mock import patch

    from requests import Session

    send = Session.send

    def send_with_timeout(session: Session, request: Any, **options: Any) -> Any:
        return send(session, request, **{**options, "timeout": options.get("timeout") or TIMEOUT})

    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with (
            patch.object(Session, "send", send_with_timeout),
            patch.dict(os.environ, VERBOSE="", VERBOSE_OUTPUT=""),
            redirect_stdout(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(disabled)
