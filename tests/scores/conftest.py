from download_kit import server  # noqa: F401
