# Cleaned pieces into MinHash signatures.
use rule download as sign with:
    output:
        touch(launch.receipt("sign")),


# Signatures, or exact hashes, into a dataset's duplicates.
use rule download as dedup with:
    output:
        touch(launch.receipt("dedup")),


# Cleaned pieces into their matches with tasks.
use rule download as overlap with:
    output:
        touch(launch.receipt("overlap")),


# Matches into the documents that must not train.
use rule download as decontaminate with:
    output:
        touch(launch.receipt("decontaminate")),
