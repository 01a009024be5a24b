# A task's files into items.
use rule download as read_task with:
    output:
        touch(launch.receipt("read_task")),
