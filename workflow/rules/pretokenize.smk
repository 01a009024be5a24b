# Cleaned text into a tokenizer.
use rule download as train_tokenizer with:
    output:
        touch(launch.receipt("train_tokenizer")),


# Cleaned pieces into token shards.
use rule download as pretokenize with:
    output:
        touch(launch.receipt("pretokenize")),


# Shards into a dataset: which documents train, and which validate.
use rule download as assemble with:
    output:
        touch(launch.receipt("assemble")),
