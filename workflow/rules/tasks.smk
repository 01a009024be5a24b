rule read_task:
    """Read a task's files into items: a context, its continuations, and the right one."""
    input:
        downloads=launch.made_by("download"),
        own_files=launch.made_by("source_needs"),
    output:
        touch(launch.receipt("read_task")),
    log:
        launch.log("read_task"),
    message:
        "read_task: reading the items of the task {wildcards.job}"
    localrule: launch.runs_locally("read_task")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule tokenize_task:
    """Turn a task's items into ids, once for each tokenizer, so that no GPU job tokenizes."""
    input:
        task_items=launch.made_by("read_task"),
        tokenizer=launch.made_by("download", "train_tokenizer"),
    output:
        touch(launch.receipt("tokenize_task")),
    log:
        launch.log("tokenize_task"),
    message:
        "tokenize_task: tokenizing the task {wildcards.job}"
    localrule: launch.runs_locally("tokenize_task")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule measure_context:
    """Find how many tokens a run's model takes, for its tasks to be checked against."""
    input:
        model=launch.made_by("gate"),
    output:
        touch(launch.receipt("measure_context")),
    log:
        launch.log("measure_context"),
    message:
        "measure_context: measuring the context of {wildcards.job}"
    localrule: launch.runs_locally("measure_context")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"
