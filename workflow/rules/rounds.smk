# After a round of jobs, the planner looks at the store again.
checkpoint replan:
    input:
        launch.round,
    output:
        touch(launch.receipt("replan")),
    shell:
        "true"


# Stands in for a result under --until and --omit-from.
rule stop:
    input:
        launch.before_stop,
    output:
        touch(launch.receipt("stop")),
    shell:
        "true"


# Fails for what the planner finds wrong once jobs have started. The message comes last.
rule refuse:
    output:
        launch.receipt("refuse"),
    shell:
        "false"


localrules:
    refuse,
    replan,
    stop,


onstart:
    launch.started()


onsuccess:
    launch.succeeded()


onerror:
    launch.failed()
