import jsonschema
import pytest

from fracspawner import settings
from fracspawner.settings.schema import settings_schema

EMAIL = {"host": "smtp.example.org", "from": "gpus@example.org"}
SLACK = "https://hooks.slack.com/services/hush"


@pytest.mark.parametrize("webhook", [SLACK, [SLACK], {"url": SLACK}, [{"url": SLACK}]])
def test_a_webhook_can_be_written_in_short_and_reads_back_the_same(webhook):
    email = {**EMAIL, "to": "admins@example.org"}
    given = {"notifications": {"webhook": webhook, "email": email}}
    jsonschema.validate(given, settings_schema())
    loaded = settings.load(given)
    [hook] = loaded.notifications.webhook
    assert (hook.url, hook.is_slack, loaded.notifications.email.smtp_port) == (SLACK, True, 587)
    assert settings.load(settings.dump(loaded)).notifications == loaded.notifications


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ([SLACK], "takes the keys"),
        ({"webhook": "hooks.slack.com/hush"}, "webhook.0: its url must be like"),
        ({"webhook": [["https://example.org/hush"]]}, "its url must be like"),
        ({"webhook": "https://user:hush@example.org/"}, "no user name"),
        ({"webhook": "https://example.org:hush/"}, "its url must be like"),
        ({"webhook": "file:///hush"}, "its url must be like"),
        ({"webhook": {"url": SLACK, "format": "teams"}}, "'json' or 'slack'"),
        ({"webhook": {"url": SLACK, "authorization": "hush\nX: 1"}}, "one line"),
        ({"webhook": {"uri": SLACK}}, "did you mean url"),
        ({"webhooks": SLACK}, "did you mean webhook"),
        ({"courses": {"dl101": SLACK}}, "takes the key webhook"),
        ({"courses": [SLACK]}, "takes the key webhook"),
        ({"email": "smtp://user:hush@example.org"}, "takes the keys host, from and to"),
        ({"email": {**EMAIL, "host": "smtp://user:hush@example.org"}}, "its host must be"),
        ({"email": {**EMAIL, "username": "a", "password": ["hush"]}}, "one line"),
        ({"email": {**EMAIL, "password": "hush"}}, "needs a username"),
        ({"email": {**EMAIL, "username": "a", "password": "hush", "security": "none"}}, "protect"),
        ({"email": {**EMAIL, "to": "a@example.org, b@example.org"}}, "one address"),
        ({"email": {"host": "smtp.example.org"}}, "from: this key is required"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_quoted(given, says):
    with pytest.raises(settings.SettingsError, match=says) as raised:
        settings.load({"notifications": given})
    assert "hush" not in str(raised.value)
