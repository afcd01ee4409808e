"""Keeping users' text as text in XML, HTML and Markdown."""

import re


def legal(text: str) -> str:
    """Without the characters that no escaping lets a document hold."""
    return re.sub(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def markdown_text(words: str) -> str:
    """Markdown reads character references as text, wherever they stand."""
    return re.sub(r"[&<>|`*_\[\]\\~$@#!]", lambda match: f"&#{ord(match[0])};", legal(words))
