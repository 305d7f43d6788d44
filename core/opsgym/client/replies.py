"""Raises a server's errors as opsgym's own."""

from collections.abc import Callable

import httpx

from opsgym.client.call import ReplyT
from opsgym.errors import BY_STATUS, Busy, OpsgymError, Unavailable


def no_answer(place: str, error: httpx.RequestError) -> Unavailable:
    advice = ". Is `opsgym serve` or a gateway running there?" if isinstance(error, httpx.ConnectError) else ""
    return Unavailable("no_server", f"No answer from {place}: {str(error) or type(error).__name__}{advice}")


def read_reply(place: str, response: httpx.Response, read: Callable[[bytes], ReplyT]) -> ReplyT:
    try:
        if response.is_success:
            return read(response.content)
        problem = response.json()
        advice = " Set OPSGYM_API_KEY to a valid one." if response.status_code == 401 else ""
        fields = problem["code"], problem["detail"] + advice, problem.get("choices")
    except (ValueError, KeyError, TypeError):
        fields = ("bad_reply", f"{place} answered {response.status_code}, and not as opsgym does.", None)
    status = 503 if response.status_code in (502, 504) else response.status_code
    error = BY_STATUS.get(status, OpsgymError)(*fields)
    if isinstance(error, Busy) and error.code == "overloaded":
        asked = response.headers.get("retry-after", "")
        error.retry_after = int(asked) if asked.isdecimal() else 0
    raise error
