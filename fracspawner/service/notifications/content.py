"""Writes a message as JSON, for Slack and as a mail.

An alert's text holds names that users chose. In each form it stays on one line and is never
markup, a mention or a part of a header.
"""

from __future__ import annotations

import json
import re
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid
from html import escape

from fracspawner.messages.alerts import AlertMessage, AlertNews

_TEST = "This is a test. Alerts from fracspawner reach you here."
_MOST_LINES = 20
_LONGEST_LINE = 700
# Before `channel` in @channel, before `//`, and inside `](`. Slack needs only its three escapes,
# but the chats that copy its webhooks, such as Mattermost, find mentions and links in bare text.
_MENTION_OR_LINK = re.compile(r"(?<![^\W_])@(?=\w)|:(?=//)|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"


def _line(news: AlertNews) -> str:
    text = "".join(char if char.isprintable() else " " for char in news.message)
    if len(text) > _LONGEST_LINE:
        text = text[: _LONGEST_LINE - 1] + "…"
    state = "Cleared" if news.event == "cleared" else "Alert, now over" if news.cleared else "Alert"
    where = f" in {news.course}" if news.course else ""
    return f"{state}{where} (raised {news.raised:%Y-%m-%d %H:%M} UTC): {text}"


def _lines(message: AlertMessage) -> list[str]:
    standing_first = sorted(message.alerts, key=lambda news: news.cleared is not None)
    lines = [_line(news) for news in standing_first[:_MOST_LINES]]
    if (more := len(message.alerts) - _MOST_LINES) > 0:
        lines.append(f"And {more} more, which are on the Alerts page.")
    return [_TEST, *lines] if message.test else lines


def as_json(message: AlertMessage) -> bytes:
    return message.model_dump_json().encode()


def for_slack(message: AlertMessage) -> bytes:
    lines = [
        escape(_MENTION_OR_LINK.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", line), quote=False)
        for line in _lines(message)
    ]
    if message.url:
        lines.append(f"<{escape(message.url, quote=False)}>")
    as_text = {"mrkdwn": False, "parse": "none", "link_names": False, "unfurl_links": False}
    return json.dumps({"text": "\n".join(lines), **as_text}).encode()


def _subject(message: AlertMessage) -> str:
    """Of kinds and courses' ids alone, which are plain ASCII."""
    if not message.alerts:
        return "Test"
    if len(message.alerts) == 1:
        [news] = message.alerts
        where = f" in {news.course}" if news.course else ""
        state = "Cleared" if news.event == "cleared" else "Alert"
        return f"{state}{where}: {news.kind.replace('_', ' ')}"
    events = [news.event for news in message.alerts]
    counts = (f"{events.count(each)} {each}" for each in ("raised", "cleared") if each in events)
    return f"Alerts: {', '.join(counts)}"


def as_mail(message: AlertMessage, sender: str, address: str) -> EmailMessage:
    mail = EmailMessage(SMTP.clone(cte_type="7bit"))
    mail["From"] = Address("fracspawner", addr_spec=sender)
    mail["To"] = Address(addr_spec=address)
    mail["Subject"] = f"[fracspawner] {_subject(message)}"
    mail["Date"] = formatdate(usegmt=True)
    mail["Message-ID"] = make_msgid(domain=sender.rpartition("@")[2])
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content("\n\n".join([*_lines(message), *filter(None, [message.url])]))
    return mail
