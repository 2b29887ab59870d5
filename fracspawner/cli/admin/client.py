"""Calls the service for `fracspawner admin`.

Every write carries a key, so sending it again after a lost answer does it only once.
"""

from __future__ import annotations

import json
import os
import re
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from fracspawner.errors import Refused, UserError
from fracspawner.rest import RestClient, ServiceUnavailable, body_of

URL_VARIABLE = "FRACSPAWNER_HUB_URL"
TOKEN_VARIABLE = "FRACSPAWNER_TOKEN"
MOST_IN_A_PAGE = 1000
_SERVICE_PATH = "/services/fracspawner"
_PAUSES_S = (1, 2, 4)
_TIMEOUT_S = 120

Route = Sequence[object]
"""The parts of a path, such as `("courses", "dl101")`. Each is escaped."""


class NoAnswer(Exception):
    """The service could not be reached, or could not work. Its text says what to do."""


@dataclass(frozen=True)
class Client:
    rest: RestClient
    key: str

    def expecting(self, version: str) -> Client:
        """Its edits are refused if someone else has made one since this version was read."""
        return replace(self, rest=replace(self.rest, headers={"If-Match": version}))

    def get(self, route: Route, **query: object) -> Any:
        return self.call("GET", route, **query)

    def get_all(self, route: Route, **query: object) -> list[Any]:
        """Every page of a list."""
        items: list[Any] = []
        while True:
            page = self.get(route, **query, limit=MOST_IN_A_PAGE, offset=len(items))
            items += page
            if len(page) < MOST_IN_A_PAGE:
                return items

    def call(self, method: str, route: Route, body: object = None, **query: object) -> Any:
        try:
            return json.loads(self.send(method, route, body, query) or "null")
        except ValueError:
            raise UserError(f"{self.rest.url} does not answer in JSON. Is it the hub?") from None

    def send(self, method: str, route: Route, body: object, query: Mapping[str, object]) -> bytes:
        parts = [quote(str(part), safe="", errors="replace") for part in route]
        if {"", ".", ".."} & set(parts):
            raise UserError("A name is empty, or is only dots.")
        wanted = urlencode({k: v for k, v in query.items() if v is not None}, errors="replace")
        path = "/".join(parts) + (f"?{wanted}" if wanted else "")
        rest = replace(self.rest, headers={**self.rest.headers, "Idempotency-Key": self.key})
        for pause_s in (0, *_PAUSES_S):
            time.sleep(pause_s)
            try:
                status, answer = rest.send(method, path, None if body is None else json.dumps(body))
            except ServiceUnavailable as error:
                problem = str(error)
                continue
            if status < 500 and status != 429:
                return self._body(status, answer)
            problem = _message_in(answer) or f"status {status}"
        advice = f" It may have been done. To repeat it safely, add --key {self.key}"
        raise NoAnswer(
            f"No usable answer from {self.rest.url} ({problem}).{'' if method == 'GET' else advice}"
        )

    def _body(self, status: int, answer: bytes) -> bytes:
        try:
            return body_of(status, answer)
        except Refused as refusal:
            if refusal.reason != "no_token":
                raise
            message = "The hub does not accept this token. Make one on its Token page."
            raise Refused(refusal.reason, message, status) from None
        except ServiceUnavailable:
            raise UserError(
                f"{self.rest.url} answered with status {status}, and not as the service does. "
                "Give the hub's exact address, with its scheme and its base URL."
            ) from None


def _message_in(answer: bytes) -> str | None:
    with suppress(ValueError, LookupError, TypeError):
        return str(json.loads(answer)["message"])
    return None


def read_file(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def connect(url: str | None, token_file: str | None, key: str | None) -> Client:
    """The token is never an argument, since every user of a machine can read those."""
    url = url or os.environ.get(URL_VARIABLE)
    if not url:
        raise UserError(f"Give the hub's address, as --url or in {URL_VARIABLE}.")
    if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url):
        raise UserError("The hub's address must be like https://hub.example.org.")
    token = os.environ.get(TOKEN_VARIABLE, "")
    if token_file is not None:
        token = read_file(token_file).decode("utf-8-sig", errors="replace")
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise UserError(
            f"Put one token from the hub's Token page in {TOKEN_VARIABLE}, or in a --token-file."
        )
    if key is not None and not re.fullmatch(r"[!-~]{1,200}", key):
        raise UserError("A --key is up to 200 ASCII characters, with no spaces.")
    # A page's address, as copied from the browser, will do.
    hub = re.sub(rf"({_SERVICE_PATH}(/.*)?|/hub(/(home|token|admin|login|spawn))?/?|/+)$", "", url)
    rest = RestClient(f"{hub}{_SERVICE_PATH}/api/", f"token {token.strip()}", _TIMEOUT_S)
    return Client(rest, key or uuid.uuid4().hex)
