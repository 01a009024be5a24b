rule score_documents:
    """Store a number for each document, from its record's field or from its text."""
    input:
        records=launch.made_by("cut"),
        text=launch.made_by("clean"),
        scorer=launch.made_by("download"),
    output:
        touch(launch.receipt("score_documents")),
    log:
        launch.log("score_documents"),
    message:
        "score_documents: scoring the documents of {wildcards.job}"
    localrule: launch.runs_locally("score_documents")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule tokenize_classifier:
    """Try a classifier out, and make the ids that it is to see of each piece."""
    input:
        text=launch.made_by("clean"),
        classifier=launch.made_by("download"),
    output:
        touch(launch.receipt("tokenize_classifier")),
    log:
        launch.log("tokenize_classifier"),
    message:
        "tokenize_classifier: making the ids of {wildcards.job}"
    localrule: launch.runs_locally("tokenize_classifier")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule classify:
    """Have a classifier score the stored ids of each piece."""
    input:
        ids=launch.made_by("tokenize_classifier"),
    output:
        touch(launch.receipt("classify")),
    log:
        launch.log("classify"),
    message:
        "classify: classifying {wildcards.job}"
    localrule: launch.runs_locally("classify")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"
