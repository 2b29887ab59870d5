"""A learning platform on loopback. It launches by LTI 1.3 and 1.1, and lists courses' members."""

import html
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
import requests
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm
from oauthlib import oauth1

CLAIM = "https://purl.imsglobal.org/spec/lti/claim/"
MEMBERSHIP = "http://purl.imsglobal.org/vocab/lis/v2/membership"
LEARNER, INSTRUCTOR = [f"{MEMBERSHIP}#Learner"], [f"{MEMBERSHIP}#Instructor"]
ASSISTANT = [*INSTRUCTOR, f"{MEMBERSHIP}/Instructor#TeachingAssistant"]
CLIENT_ID, ACCESS_TOKEN, PAGE = "hub-client", "access-token", 2
CONSUMERS = {"moodle": "first-secret", "other": "second-secret"}


def member(login, roles=LEARNER, sections=None, **fields):
    custom = {"login": login} | ({} if sections is None else {"sections": json.dumps(sections)})
    return {
        "user_id": f"id-{login}",
        "email": f"{login}@example.edu",
        "roles": roles,
        "message": [{f"{CLAIM}custom": custom}],
        **fields,
    }


class Platform:
    """`members` has each course's. `tool_keys` gives the hub's key set, as an admin registers it.
    `replies` replaces the answer at a path with a status, headers and a body."""

    def __init__(self):
        self.members, self.replies, self.requests, self.tool_keys = {}, {}, [], None
        self._key = rsa.generate_private_key(65537, 2048)
        self._launches = []

    def __enter__(self):
        platform = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                status, headers, body = platform._answer(self.path, self.headers, sent)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def hub_config(self):
        """As docs/lti.md has it."""
        return f"""
c.JupyterHub.authenticator_class = "ltiauthenticator.lti13.auth.LTI13Authenticator"
c.LTI13Authenticator.issuer = "{self.url}"
c.LTI13Authenticator.authorize_url = "{self.url}/authorize"
c.LTI13Authenticator.jwks_endpoint = "{self.url}/keys"
c.LTI13Authenticator.client_id = ["{CLIENT_ID}"]
c.LTI13Authenticator.username_key = "custom_login"
"""

    def _answer(self, target, headers, sent):
        url = urlsplit(target)
        self.requests.append((url.path, headers.get("Authorization")))
        given = dict(parse_qsl(sent or url.query))
        if url.path in self.replies:
            return self.replies[url.path]
        if url.path == "/keys":
            key = RSAAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
            return 200, {}, {"keys": [{**key, "kid": "platform", "use": "sig"}]}
        if url.path == "/authorize":
            return 200, {"Content-Type": "text/html"}, self._posting_page(given)
        if url.path == "/token":
            return self._token(given)
        if not url.path.startswith("/members/"):
            return 404, {}, {}
        if headers.get("Authorization") != f"Bearer {ACCESS_TOKEN}":
            return 401, {}, {}
        assert headers["Accept"] == "application/vnd.ims.lti-nrps.v2.membershipcontainer+json"
        return self._page(url.path, given)

    def _token(self, given):
        assertion, keys = given["client_assertion"], jwt.PyJWKSet.from_dict(self.tool_keys())
        try:
            key = keys[jwt.get_unverified_header(assertion)["kid"]].key
            expected = {"audience": f"{self.url}/token", "issuer": CLIENT_ID, "subject": CLIENT_ID}
            jwt.decode(assertion, key, ["RS256"], {"require": ["exp", "iat", "jti"]}, **expected)
        except (KeyError, jwt.PyJWTError):
            return 400, {}, {"error": "invalid_client"}
        assert given["grant_type"] == "client_credentials"
        assert given["scope"].endswith("/lti-nrps/scope/contextmembership.readonly")
        return 200, {}, {"access_token": ACCESS_TOKEN, "token_type": "Bearer"}

    def _page(self, path, given):
        """As Canvas does, it gives custom fields only for a link."""
        listed, start = self.members[path.rpartition("/")[2]], int(given.get("start", 0))
        if "rlid" in given:
            listed = [each for each in listed if "message" in each]
        else:
            listed = [{k: v for k, v in each.items() if k != "message"} for each in listed]
        links = [f'<{self.url}{path}>; rel="first"']
        if start + PAGE < len(listed):
            query = urlencode(given | {"start": start + PAGE})
            links.append(f'<{self.url}{path}?{query}>; rel="next"')
        return 200, {"Link": ",".join(links)}, {"members": listed[start : start + PAGE]}

    # Launches.

    def claims(self, login, roles, context="c1", title="Deep Learning", **custom):
        return {
            "iss": self.url,
            "aud": CLIENT_ID,
            "sub": f"id-{login}",
            "iat": int(time.time()) - 1,
            "exp": int(time.time()) + 600,
            f"{CLAIM}message_type": "LtiResourceLinkRequest",
            f"{CLAIM}version": "1.3.0",
            f"{CLAIM}deployment_id": "deployment-1",
            f"{CLAIM}target_link_uri": "/",
            f"{CLAIM}resource_link": {"id": f"link-{context}"},
            f"{CLAIM}context": {"id": context, "title": title, "label": "DL 101"},
            f"{CLAIM}roles": roles,
            f"{CLAIM}custom": {"login": login, **custom},
            "https://purl.imsglobal.org/spec/lti-nrps/claim/namesroleservice": {
                "context_memberships_url": f"{self.url}/members/{context}"
            },
        }

    def launch_url(self, hub, *who, to="hub/home", **about):
        """Where the platform's link sends a browser."""
        self._launches.append(self.claims(*who, **about))
        query = {"iss": self.url, "client_id": CLIENT_ID, "target_link_uri": hub.url + to}
        hint = {"login_hint": len(self._launches) - 1}
        return f"{hub.url}hub/lti13/oauth_login?{urlencode(query | hint)}"

    def _signed_answer(self, asked):
        claims = self._launches[int(asked["login_hint"])] | {"nonce": asked["nonce"]}
        token = jwt.encode(claims, self._key, "RS256", {"kid": "platform"})
        return {"state": asked["state"], "id_token": token}

    def _posting_page(self, asked):
        inputs = "".join(
            f'<input type="hidden" name="{name}" value="{html.escape(value)}">'
            for name, value in self._signed_answer(asked).items()
        )
        form = f'<form method="post" action="{html.escape(asked["redirect_uri"])}">{inputs}</form>'
        return f"{form}<script>document.forms[0].submit()</script>"

    def launch(self, hub, *who, **about):
        """Without a browser. Gives the hub's status, which is 302 once they are logged in."""
        with requests.Session() as http:
            http.trust_env = False
            sent_back = http.get(self.launch_url(hub, *who, **about), allow_redirects=False)
            asked = dict(parse_qsl(urlsplit(sent_back.headers["Location"]).query))
            form = self._signed_answer(asked)
            return http.post(asked["redirect_uri"], form, allow_redirects=False).status_code


def launch_by_1_1(hub, login, roles, consumer="moodle", secret=None, **fields):
    """Gives the hub's status, which is 302 once they are logged in."""
    form = {
        "lti_message_type": "basic-lti-launch-request",
        "lti_version": "LTI-1p0",
        "resource_link_id": "link",
        "user_id": login,
        "roles": roles,
        "context_id": "7",
        "context_title": "Deep Learning",
        "context_label": "DL101",
        **fields,
    }
    client = oauth1.Client(
        consumer, secret or CONSUMERS[consumer], callback_uri="about:blank", signature_type="BODY"
    )
    kind = {"Content-Type": "application/x-www-form-urlencoded"}
    url, headers, body = client.sign(f"{hub.url}hub/lti/launch", "POST", form, kind)
    with requests.Session() as http:
        http.trust_env = False
        return http.post(url, body, headers=headers, allow_redirects=False).status_code
