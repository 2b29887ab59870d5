"""What the hub's service says of the server that this process is in."""

from __future__ import annotations

import http.client
import json
import os
import ssl
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

_TIMEOUT_S = 10
_NEEDED = ("profile_name", "now", "price", "paced", "notice_s", "grace_s")


class NoAnswer(Exception):
    """Why the service's answer is missing."""


def status() -> dict[str, Any] | None:
    """The fields of `messages.server.Status`, or None outside a hub. Asking is not activity."""
    url, lease = os.environ.get("FRACSPAWNER_SERVICE_URL"), os.environ.get("FRACSPAWNER_LEASE_ID")
    if not url or not lease:
        return None
    try:
        request = urllib.request.Request(f"{url.rstrip('/')}/leases/{urllib.parse.quote(lease)}")
        token = os.environ.get("JUPYTERHUB_API_TOKEN", "")
        request.add_unredirected_header("Authorization", f"token {token}")
        with _opener().open(request, timeout=_TIMEOUT_S) as response:
            answer = json.load(response)
    except urllib.error.HTTPError as error:
        raise NoAnswer(f"it answered {error.code} {error.reason}") from None
    except (OSError, http.client.HTTPException) as error:
        raise NoAnswer(str(getattr(error, "reason", error))) from None
    except ValueError:
        answer = None
    if not isinstance(answer, dict) or any(name not in answer for name in _NEEDED):
        raise NoAnswer("its answer could not be read")
    return answer


def _opener() -> urllib.request.OpenerDirector:
    """The service is inside the deployment, so a proxy for the internet must not get the token."""
    context = ssl.create_default_context()
    if authority := os.environ.get("JUPYTERHUB_SSL_CLIENT_CA"):
        context.load_verify_locations(authority)
    if certificate := os.environ.get("JUPYTERHUB_SSL_CERTFILE"):
        context.load_cert_chain(certificate, os.environ.get("JUPYTERHUB_SSL_KEYFILE"))
    return urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
