"""Every setting, declared once as frozen dataclasses: its type, its default and its line in docs/config.md.

Only the planner validates them, with pydantic. Jobs `restore` them from JSON and need the standard library alone.
"""
