"""Sends alerts to webhooks and mailboxes."""
