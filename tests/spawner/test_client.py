"""Which of the service's answers a spawner takes for a refusal, and which for no answer."""

import asyncio

import pytest

from fracspawner import rest
from fracspawner.errors import Refused
from fracspawner.spawner.client import ServiceClient, ServiceUnavailable

REFUSAL = b'{"reason": "no_credits", "message": "You have no credits left."}'


@pytest.mark.parametrize(
    ("status", "body", "raised"),
    [
        (403, REFUSAL, Refused),
        (401, REFUSAL, ServiceUnavailable),
        (503, REFUSAL, ServiceUnavailable),
        (404, b'{"message": "From some other program."}', ServiceUnavailable),
        (404, b"<html>", ServiceUnavailable),
        (302, b"", ServiceUnavailable),
    ],
)
def test_only_the_services_own_refusal_is_one(monkeypatch, status, body, raised):
    monkeypatch.setattr(rest.RestClient, "send", lambda *_: (status, body))
    with pytest.raises(raised):
        asyncio.run(ServiceClient("unused/", "key").stopping("lease"))
