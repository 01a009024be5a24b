"""Results for people to read. Everything here comes from a view and the store, never from other results."""
