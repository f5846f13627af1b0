"""Reads Slack exports: a directory per channel, with a JSON array of messages per day."""

import html
import re
from collections.abc import Iterable, Mapping
from typing import Any

from onoma.documents import Document

THREAD_FIELD = "thread"
DAY_FILE_NAME = re.compile(r"\d{4}-\d\d-\d\d\.json")
_MARKUP = re.compile(r"<([@#!]?)([^<>|]*)(?:\|([^<>]*))?>")
_ATTACHMENT_KEYS = ("pretext", "title", "text")


def is_slack_message(record: Any) -> bool:
    return isinstance(record, dict) and record.get("type") == "message" and isinstance(record.get("ts"), str)


def group_threads(channel: str, messages: Iterable[Mapping[str, Any]]) -> list[list[Document]]:
    """Convert a channel's messages to documents, and list each thread's replies after its first message."""
    threads: dict[str, list[Document]] = {}
    for message in messages:
        thread = f"{channel}/{message.get('thread_ts') or message['ts']}"
        fields = {"channel": channel, "user": message.get("user"), "ts": message["ts"], THREAD_FIELD: thread}
        document = Document(_extract_text(message), id=f"{channel}/{message['ts']}", fields=fields)
        threads.setdefault(thread, []).append(document)
    return list(threads.values())


def _extract_text(message: Mapping[str, Any]) -> str:
    """Return the text without Slack's markup. Bots often post only attachments, and file shares have no text."""
    texts, attachments = [message.get("text")], message.get("attachments")
    if not texts[0] and isinstance(attachments, list):
        texts = [item.get(key) for item in attachments if isinstance(item, dict) for key in _ATTACHMENT_KEYS]
    markup = "\n".join(text for text in texts if text and isinstance(text, str))
    return html.unescape(_MARKUP.sub(_render_reference, markup))


def _render_reference(reference: re.Match[str]) -> str:
    """Render <@U02> as @U02, <#C01|general> as #general, <!here> as @here, and <url|label> as its label."""
    sigil, target, label = reference.groups()
    return sigil.replace("!", "@") + (label.lstrip("@") if label else target)
