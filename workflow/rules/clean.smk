# Raw files into pieces of text.
use rule download as cut with:
    output:
        touch(launch.receipt("cut")),


# Pieces into cleaned pieces.
use rule download as clean with:
    output:
        touch(launch.receipt("clean")),
