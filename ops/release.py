"""The version of the code itself. Package metadata can be stale, or shadowed by a checkout's."""

VERSION = "0.4.0"
