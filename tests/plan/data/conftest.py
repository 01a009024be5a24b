from download_kit import neighbour, runner, server  # noqa: F401
