"""One job: the table of stages, the frozen file that a job starts from, and the runner that does its items."""
