# A task's files into items.
use rule download as read_task with:
    output:
        touch(launch.receipt("read_task")),


# Items into ids, once for each tokenizer.
use rule download as tokenize_task with:
    output:
        touch(launch.receipt("tokenize_task")),


# How many tokens a model takes, for its tasks to be checked against.
use rule download as measure_context with:
    output:
        touch(launch.receipt("measure_context")),
