"""Kaggle's failures, each told as a cause and a remedy, with no secret in the text."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from kit.errors import UserError

if TYPE_CHECKING:
    from requests import Response

NEW_TOKEN = (
    "Create a token at https://www.kaggle.com/settings/api, then set KAGGLE_API_TOKEN to it or "
    "save it as ~/.kaggle/access_token."
)
LONGEST_QUOTE = 400


class NoAnswer(UserError):
    """A fault that may pass. What was asked for may or may not have been done."""


class NotFound(UserError):
    """Kaggle knows no such competition or submission."""


class NoTeam(UserError):
    """The rules are not accepted or, in some competitions, nothing has been submitted yet."""


def quote(text: str, secrets: Iterable[str]) -> str:
    """Kaggle's words on one line, less our credentials and the signature of any URL."""
    for secret in secrets:
        text = text.replace(secret, "***")
    return " ".join(re.sub(r"(?<=\S)\?\S+=\S+", "", text).split())[:LONGEST_QUOTE]


def bad_credentials(source: str | None) -> UserError:
    return UserError(f"Kaggle does not accept the credentials in {source}. {NEW_TOKEN}")


def from_response(response: "Response") -> tuple[int, str]:
    """An error's status and reason. The body's own code wins, as it may come under HTTP 200."""
    try:
        body = response.json()
    except ValueError:
        body = None
    match body:
        case {"error": dict(detail)} | dict(detail):
            code = detail.get("code")
            words = [str(detail[key]) for key in ("status", "message") if detail.get(key)]
            is_status = isinstance(code, int) and code >= 400
            return detail["code"] if is_status else response.status_code, ": ".join(words)
    return response.status_code, ""


def explain(status: int, reason: str, slug: str, source: str | None) -> UserError:
    page = f"https://www.kaggle.com/competitions/{slug}"
    said = f"\nKaggle said: {reason}" if reason else ""
    if re.search(r"allowance|daily (submission )?(limit|quota)", reason, re.IGNORECASE):
        return UserError(
            f"Today's submissions to {slug} are spent. Submit again after midnight UTC.{said}"
        )
    if status == 401:
        return bad_credentials(source)
    no_team = "not have a team" in reason.lower()
    if status == 403 or no_team or re.search(r"accept.*rules", reason, re.IGNORECASE):
        return (NoTeam if no_team else UserError)(
            f"Kaggle denies this account access to {slug}. Accept the rules in a browser, at "
            f"{page}/rules. If that page does not exist, correct the slug.{said}"
        )
    if status == 404:
        return NotFound(
            f"Kaggle has no competition {slug!r}. Set `slug` in the competition file to the name "
            "that follows /competitions/ in its address."
        )
    if "FAILED_PRECONDITION" in reason or re.search(r"closed|disabled", reason, re.IGNORECASE):
        return UserError(
            f"Submissions to {slug} are closed. See {page} for the dates. `kit score` scores a "
            f"file against labels of your own.{said}"
        )
    if status in (408, 429) or status >= 500:
        return NoAnswer(f"Kaggle is busy or down (HTTP {status}). Try again in a few minutes.")
    return UserError(f"Kaggle turned the request down. See {page}/submissions.{said}")
