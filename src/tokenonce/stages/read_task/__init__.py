"""The stage `read_task`: a task's files into its items."""
