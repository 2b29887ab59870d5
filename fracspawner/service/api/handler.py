"""Serves the routes: identifies the caller, enforces the limits and turns errors into JSON."""

from __future__ import annotations

import asyncio
import hmac
import json
import logging
from typing import Any
from weakref import WeakValueDictionary

from pydantic import BaseModel, ValidationError
from tornado import web
from tornado.http1connection import HTTP1Connection

from fracspawner.errors import Refused, UserError
from fracspawner.keys import token_digest
from fracspawner.messages.common import METRICS_SCOPE, Refusal
from fracspawner.messages.reasons import Reason
from fracspawner.service.api import arrivals, repeats
from fracspawner.service.api.limits import (
    AT_ONCE,
    MAX_DRAINED_BYTES,
    MAX_UPLOAD_BYTES,
    REFUSAL_PAUSE_S,
    Throttle,
    check_upload,
)
from fracspawner.service.api.routing import Call, File, Route
from fracspawner.service.courses import permissions
from fracspawner.service.courses.permissions import Access, Caller
from fracspawner.service.parts import Service
from fracspawner.service.runtime import outcomes
from fracspawner.service.runtime.login import AuthenticatedHandler
from fracspawner.service.runtime.versions import Expected
from fracspawner.settings import explain
from fracspawner.store.database import Unavailable

log = logging.getLogger(__name__)

_STAFF_ONLY = (Access.STAFF, Access.INSTRUCTOR, Access.ADMIN)
_MAX_NAME = 255


def refusal_for(error: UserError) -> Refused:
    if isinstance(error, Unavailable):
        message = "The service cannot reach its database. Running servers go on; try again soon."
        return Refused(Reason.UNAVAILABLE, message, 503)
    return error if isinstance(error, Refused) else Refused(Reason.BAD_REQUEST, str(error))


@web.stream_request_body
class ApiHandler(AuthenticatedHandler):
    """One path, with a route for each of its methods."""

    _turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def initialize(self, routes: dict[str, Route]) -> None:
        self.routes, self.chunks, self.size = routes, list[bytes](), 0
        self.refusal: Refused | None = None
        self.service: Service = self.settings["service"]
        self.throttle: Throttle = self.settings["throttle"]

    def set_default_headers(self) -> None:
        self.set_header("Content-Type", "application/json")
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Content-Type-Options", "nosniff")
        # Tornado hangs up after an answer that comes before the body. Untold, the proxy would send
        # the next person's request down that connection.
        self.set_header("Connection", "close")

    def compute_etag(self) -> None:
        return None

    async def prepare(self) -> None:
        given = self.request.headers.get("Content-Length", "")
        length = int(given) if given.isdigit() else 0
        if isinstance(connection := self.request.connection, HTTP1Connection):
            connection.set_max_body_size(MAX_DRAINED_BYTES)
        try:
            if not self.routes:
                raise Refused(
                    Reason.NO_SUCH_ROUTE, "There is no such route. See openapi.json.", 404
                )
            if self.request.method not in self.routes:
                raise web.HTTPError(405)
            self.route = self.routes[self.request.method]
            self.caller = await self._identify()
            self._check_size(length)
            for text in self.path_kwargs.values():
                if len(text) > _MAX_NAME or not text.isprintable():
                    raise Refused(
                        Reason.BAD_REQUEST, "A name in the path is too long, or is not text."
                    )
        except Refused as refusal:
            if refusal.status == 429:
                await asyncio.sleep(REFUSAL_PAUSE_S)
            if length > MAX_DRAINED_BYTES:
                self._refuse(refusal)
                return
            # After the body, which is thrown away: a proxy that is cut off as it sends gives 503.
            self.refusal = refusal
        self.clear_header("Connection")

    def data_received(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if not (self._finished or self.refusal) and self.size <= self.route.max_body:
            self.chunks.append(chunk)

    def _check_size(self, size: int) -> None:
        if size > self.route.max_body:
            message = f"The request may have at most {self.route.max_body:,} bytes."
            raise Refused(Reason.TOO_LARGE, message, 413)

    async def _identify(self) -> Caller:
        access, keys = self.route.access, self.service.keys
        if access in (Access.SPAWNER, Access.AGENT):
            key = keys.card(self.path_kwargs["card_id"]) if access == Access.AGENT else keys.spawner
            given = self.request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(given, f"key {key}".encode()):
                raise Refused(Reason.BAD_KEY, "This route needs a key that you do not have.", 401)
            return Caller(access.name.lower())
        caller = self._known_server() or await self._ask_hub()
        if not caller.admin:
            self.throttle.spend(caller.name)
        return caller

    def _known_server(self) -> Caller | None:
        if self.route.access != Access.SERVER:
            return None
        digest, user = self.service.activity.servers.get(self.path_kwargs["lease_id"], ("", ""))
        given = self._token_digest()
        return Caller(user) if given and hmac.compare_digest(digest, given) else None

    def _remember_server(self) -> None:
        """After a heartbeat that was accepted. Otherwise, once the service has restarted, every
        running server would cost the hub a request each time that the cache of logins expires."""
        if not self.caller.in_person and (digest := self._token_digest()):
            known = self.service.activity.servers
            known.setdefault(self.path_kwargs["lease_id"], (digest, self.caller.name))

    def _token_digest(self) -> str | None:
        token = self.request.headers.get("Authorization", "").removeprefix("token ")
        return token_digest(token) if token else None

    async def _ask_hub(self) -> Caller:
        model = await self.sender()
        if model is None:
            raise Refused(Reason.NO_TOKEN, "Send a hub token, as `Authorization: token ...`.", 401)
        caller = Caller.from_model(model)
        monitors = caller.admin or METRICS_SCOPE in model.get("scopes", ())
        if self.route.access == Access.MONITOR and not monitors:
            raise permissions.forbidden(f"an admin, or a token with the scope {METRICS_SCOPE},")
        return caller

    async def _serve(self, **path: str) -> None:
        if self._finished:
            return
        try:
            if self.refusal is not None:
                raise self.refusal
            if self.route.access in (Access.SPAWNER, Access.AGENT):
                answer = await self._answer(path)
            else:
                async with self._turns.setdefault(self.caller.name, asyncio.Semaphore(AT_ONCE)):
                    answer = await self._answer(path)
        except UserError as error:
            self._refuse(refusal_for(error))
            return
        self.set_status(self.route.status)
        if isinstance(answer, File):
            self.set_header("Content-Type", answer.content_type)
            if answer.name:
                self.set_header("Content-Disposition", f'attachment; filename="{answer.name}"')
            self.finish(answer.content)
        else:
            self.finish(None if answer is None else self.route.answer.dump_json(answer))

    get = post = put = patch = delete = _serve

    async def _answer(self, path: dict[str, str]) -> Any:
        route = self.route
        token = self.hub_auth.get_token(self) if self.get_current_user() else None
        path = await arrivals.settle(self.service, route, self.caller, token, path)
        if route.access in _STAFF_ONLY:
            await self.service.runner.read(
                permissions.check, self.caller, route.access, path.get("course_id")
            )
        self._check_size(self.size)
        arguments: dict[str, Any] = dict(path)
        if route.query is not None:
            names = self.request.query_arguments.keys() - {"_xsrf"}
            arguments["query"] = _read(route.query, {n: self.get_query_argument(n) for n in names})
        if route.body is not None:
            body = b"".join(self.chunks)
            if route.max_body == MAX_UPLOAD_BYTES:
                check_upload(body)
            arguments["body"] = _read(route.body, _parse(body))
        answer = await self._call(arguments)
        if route.access in _STAFF_ONLY and route.method != "GET":
            self.service.review_wanted.set()
        if route.access == Access.SERVER:
            self._remember_server()
        return answer

    async def _call(self, arguments: dict[str, Any]) -> Any:
        route, caller, headers = self.route, self.caller, self.request.headers
        request = None
        if route.method != "GET" and (key := headers.get(repeats.HEADER)):
            sent = (route.method, self.request.uri or "", b"".join(self.chunks))
            request = repeats.KeyedRequest(repeats.digest_of(caller.name, key, *sent))
        expected = Expected(headers.get("If-Match"), headers.get("If-None-Match"))
        as_staff = route.access in _STAFF_ONLY or caller.admin
        edits = route.method != "GET" and not route.when_archived
        course_id = self.path_kwargs.get("course_id") if edits else None
        call = Call(self.service, caller, as_staff, expected, request, course_id)
        if request is None:
            return await route.function(call, **arguments)
        return await self.settings["repeats"].once(
            request, lambda: route.function(call, **arguments)
        )

    def _log_refusal(self, refusal: Refused) -> None:
        """The spawner's routes log their own, with the user. Floods and outages are left out."""
        caller = getattr(self, "caller", None)
        by_spawner = caller is not None and self.route.access == Access.SPAWNER
        if refusal.status < 500 and refusal.status != 429 and not by_spawner:
            request = f"{self.request.method} {self.request.path.partition('/api/')[2]}"
            outcomes.log_refusal(refusal, request=request, user=caller and caller.name)

    def _refuse(self, refusal: Refused) -> None:
        self._log_refusal(refusal)
        self.set_status(refusal.status)
        if refusal.status in (429, 503):
            self.set_header("Retry-After", "2")
        message = refusal.message.encode(errors="replace").decode()
        self.finish(Refusal(reason=refusal.reason, message=message).model_dump_json())

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        if status_code == 405:
            self.set_header("Allow", ", ".join(getattr(self, "routes", ())))
        reason = self._reason.lower().replace(" ", "_")
        self._refuse(Refused(reason, f"{self._reason}.", status_code))


def _parse(body: bytes) -> Any:
    try:
        data = json.loads(body or b"{}")
        # What cannot be stored: a lone surrogate, or a NUL.
        if b"\\u" in body and "\\u0000" in json.dumps(data, ensure_ascii=False).encode().decode():
            raise ValueError("it holds a NUL character")
        return data
    except (ValueError, RecursionError) as error:
        raise Refused(
            Reason.BAD_REQUEST, f"The body is not JSON that can be read: {error}."
        ) from None


def _read(model: type[BaseModel], data: Any) -> BaseModel:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise Refused(Reason.BAD_REQUEST, "; ".join(explain(error, model))) from None
