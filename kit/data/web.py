"""Patient HTTP, for image hosts and FathomNet alike."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import requests
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    wait_random_exponential,
)
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

ATTEMPTS = 7
FIRST_PAUSE = 1.0  # seconds, doubled at each attempt
LONGEST_PAUSE = 600  # seconds, whatever Retry-After asks for
TIMEOUT = (10, 60)  # seconds to connect, and of silence afterwards


class BadReply(requests.RequestException):
    """The status was fine, but the body is not what was asked for."""


def make_strict(session: requests.Session) -> requests.Session:
    """Give a session a timeout, and make it raise on an error status."""
    request = partial(requests.Session.request, session, timeout=TIMEOUT)
    session.request = request  # type: ignore[method-assign]
    session.hooks["response"] = [lambda reply, **_: reply.raise_for_status()]
    return session


def patiently(sleep: Callable[[float], Any] = time.sleep) -> Retrying:
    """`patiently()(function)` calls it again after each failure that may pass."""
    return Retrying(
        retry=retry_if_exception(may_pass),
        stop=stop_after_attempt(ATTEMPTS),
        wait=_pause,
        sleep=sleep,
        reraise=True,
    )


def status_of(error: BaseException | None) -> int | None:
    is_status = isinstance(error, requests.HTTPError) and error.response is not None
    return error.response.status_code if is_status else None  # type: ignore[union-attr]


def may_pass(error: BaseException) -> bool:
    if status := status_of(error):
        return status in (408, 429) or status >= 500
    bad_address = isinstance(error, ValueError) and not isinstance(error, requests.JSONDecodeError)
    hopeless = bad_address or _untrusted(error)
    return isinstance(error, requests.RequestException) and not hopeless


def describe(error: Exception) -> str:
    if status := status_of(error):
        return f"HTTP {status}"
    if _untrusted(error):
        return (
            "the host's certificate cannot be verified, often because it sends an incomplete "
            "chain; set REQUESTS_CA_BUNDLE to a bundle that holds its intermediate certificate"
        )
    return str(error) if isinstance(error, BadReply) else type(error).__name__


def asked_pause(error: BaseException | None) -> float:
    """The seconds that the reply's Retry-After header asks for."""
    with suppress(AttributeError, KeyError, InvalidHeader):
        header = error.response.headers["Retry-After"]  # type: ignore[union-attr]
        return min(Retry().parse_retry_after(header), LONGEST_PAUSE)
    return 0


def _untrusted(error: BaseException) -> bool:
    return isinstance(error, requests.exceptions.SSLError) and "CERTIFICATE_VERIFY" in str(error)


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(asked_pause(error), wait_random_exponential(FIRST_PAUSE)(state))
