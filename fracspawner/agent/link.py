"""The agent's one call to the service."""

from __future__ import annotations

from pydantic import ValidationError
from tornado.httpclient import HTTPClientError
from tornado.simple_httpclient import SimpleAsyncHTTPClient

from fracspawner.agent.config import Config
from fracspawner.messages.agent import AgentOrders, AgentReport

_TIMEOUT_S = 10


class ServiceAway(Exception):
    """The service gave no orders. The last ones stand."""


async def exchange(config: Config, report: AgentReport) -> AgentOrders:
    try:
        response = await SimpleAsyncHTTPClient().fetch(
            config.report_url,
            method="POST",
            body=report.model_dump_json(),
            headers={"Authorization": f"key {config.key}", "Content-Type": "application/json"},
            request_timeout=_TIMEOUT_S,
            follow_redirects=False,
        )
        return AgentOrders.model_validate_json(response.body)
    except (OSError, HTTPClientError) as error:
        raise ServiceAway(str(error)) from None
    except ValidationError:
        raise ServiceAway("its answer cannot be read") from None
