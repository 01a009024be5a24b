checkpoint source_needs:
    """The user's own rules have brought the `needs` of a source or a task up to date, so its `path` may be read."""
    input:
        launch.needs,
    output:
        touch(launch.receipt("source_needs")),
    threads: 0


checkpoint replan:
    """A wave of jobs has ended, so the planner looks at what they have made."""
    input:
        launch.made_by(),
    output:
        touch(launch.receipt("replan")),
    threads: 0


rule stop:
    """Never runs. Under --until and --omit-from, what waits for it is left out."""
    output:
        launch.receipt("stop"),


rule refuse:
    """Fails for what the planner finds wrong once jobs have started, so that only what depends on it stops."""
    output:
        launch.receipt("refuse"),
    log:
        launch.log("refuse"),
    localrule: True
    threads: 0
    shell:
        "false > {log:q}"
