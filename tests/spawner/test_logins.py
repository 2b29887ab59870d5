"""Whether a hub's configuration makes starts depend on a fresh login."""

import jupyterhub
import pytest
from jupyterhub.auth import Authenticator
from traitlets.config import Config

from fracspawner.spawner.config.logins import starts_need_fresh_login


class OAuthenticator(Authenticator):
    """Only its name counts."""


class AlwaysRefreshes(Authenticator):
    refresh_pre_spawn = True


@pytest.mark.parametrize(
    ("version", "authenticator", "given", "expected"),
    [
        ((5, 5), OAuthenticator, {"enable_auth_state": True}, True),
        ((5, 5), OAuthenticator, {}, False),
        ((5, 5), OAuthenticator, {"enable_auth_state": True, "refresh_pre_spawn": False}, False),
        ((6, 1), OAuthenticator, {"enable_auth_state": True}, False),
        ((6, 1), OAuthenticator, {"enable_auth_state": True, "auth_refresh_strict": True}, True),
        ((5, 5), AlwaysRefreshes, {}, True),
        ((5, 5), "dummy", {"enable_auth_state": True}, False),
        ((5, 5), "no.such.Authenticator", {"refresh_pre_spawn": True}, True),
    ],
)
def test_starts_need_a_fresh_login(monkeypatch, version, authenticator, given, expected):
    monkeypatch.setattr(jupyterhub, "version_info", version)
    c = Config(JupyterHub={"authenticator_class": authenticator}, Authenticator=given)
    assert starts_need_fresh_login(c) is expected
