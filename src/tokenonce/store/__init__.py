"""All that outlasts a command: the store with its keys and records, claims on runs, and the project's ledger."""

from tokenonce.store.store import Store

__all__ = ["Store"]
