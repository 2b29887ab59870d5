"""Sends one message, on a thread of its own.

A failure is put in our own words. What a library or a receiver says may repeat the URL, the
password or the address, and so is never stored or logged.
"""

from __future__ import annotations

import asyncio
import os
import smtplib
import ssl
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from fracspawner import __version__
from fracspawner.messages.alerts import AlertMessage
from fracspawner.service.notifications import content
from fracspawner.service.notifications.receivers import Receiver
from fracspawner.settings.notifications import Email, Webhook
from fracspawner.threads import in_daemon_thread

PASSWORD_VARIABLE = "FRACSPAWNER_SMTP_PASSWORD"
SILENCE_S = 20
"""How long a receiver may say nothing. The whole exchange may take three times as long."""
_REFUSED_STEPS = {
    smtplib.SMTPAuthenticationError: "the username or password",
    smtplib.SMTPSenderRefused: "the sender",
    smtplib.SMTPDataError: "the message",
}


async def send(receiver: Receiver, message: AlertMessage, email: Email | None) -> str | None:
    """Gives why it failed, or None."""
    try:
        async with asyncio.timeout(3 * SILENCE_S):
            if receiver.webhook:
                return await in_daemon_thread(_post, receiver.webhook, message)
            await in_daemon_thread(_mail, email, receiver.address, message)
            return None
    except (OSError, HTTPException, ValueError) as error:
        return _problem(error)


def _post(webhook: Webhook, message: AlertMessage) -> str | None:
    """It follows no redirect, and does not read the answer's body."""
    url = urlsplit(webhook.url)
    headers = {"Content-Type": "application/json", "User-Agent": f"fracspawner/{__version__}"}
    if webhook.authorization:
        headers["Authorization"] = webhook.authorization
    body = (content.for_slack if webhook.is_slack else content.as_json)(message)
    connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
    with closing(connect(url.netloc, timeout=SILENCE_S)) as connection:
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        connection.request("POST", target, body, headers)
        status = connection.getresponse().status
    if 300 <= status < 400:
        return f"It answered with a redirect ({status}), which is not followed."
    return None if 200 <= status < 300 else f"It answered with status {status}."


def _mail(email: Email, address: str, message: AlertMessage) -> None:
    host, port, context = email.host, email.smtp_port, ssl.create_default_context()
    smtp = (
        smtplib.SMTP_SSL(host, port, timeout=SILENCE_S, context=context)
        if email.security == "tls"
        else smtplib.SMTP(host, port, timeout=SILENCE_S)
    )
    with closing(smtp):
        if email.security == "starttls":
            smtp.starttls(context=context)
        if email.username:
            smtp.login(email.username, os.environ.get(PASSWORD_VARIABLE) or email.password or "")
        smtp.send_message(content.as_mail(message, email.sender, address), email.sender, [address])
        with suppress(OSError):  # The mail has been accepted, so this must not cause a retry.
            smtp.quit()


def _problem(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        [(code, _)] = error.recipients.values()
        return f"The mail server refused the address ({code})."
    if isinstance(error, smtplib.SMTPResponseException):
        step = _REFUSED_STEPS.get(type(error), "the connection")
        return f"The mail server refused {step} ({error.smtp_code})."
    if isinstance(error, smtplib.SMTPNotSupportedError):
        return "The mail server does not offer the STARTTLS or the login that the settings ask for."
    if isinstance(error, TimeoutError) or isinstance(error.__context__, TimeoutError):
        return "It did not answer in time."
    if isinstance(error, ssl.SSLCertVerificationError):
        return "Its certificate is not trusted, has expired or is for another name."
    if isinstance(error, ssl.SSLError):
        return f"TLS could not be set up ({error.reason})."
    if isinstance(error, OSError) and error.strerror:
        return f"It could not be reached: {error.strerror}."
    return f"The exchange failed ({type(error).__name__})."
