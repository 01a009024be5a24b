from download_kit import neighbour, other_server, runner, server  # noqa: F401
