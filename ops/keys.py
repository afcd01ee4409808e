"""Identities of inputs and settings."""

import hashlib


def digest(*things: object) -> str:
    """A hash of plain values by their `repr`. Stored keys depend on it, so it must never change."""
    return hashlib.sha256(repr(things).encode()).hexdigest()[:32]
