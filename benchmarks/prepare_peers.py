"""The peers of prepare.py, run by their own Python: `prepare_peers.py TOOL CORPUS TOKENIZER_JSON END OUT CORES`.

Each gives every document one end token and does no more than it must: datatrove does not shuffle. For thresholds.py,
`MODEL LABEL THRESHOLD` follow, and datatrove filters by that fastText model first.
"""

import sys
from pathlib import Path


def datatrove(corpus: Path, tokenizer: str, end_token: str, out: Path, cores: int, *fasttext: str) -> int:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    steps = [
        JsonlReader(str(corpus)),
        DocumentTokenizer(str(out), tokenizer, eos_token=end_token, shuffle_documents=False),
    ]
    if fasttext:
        steps.insert(1, fasttext_filter(*fasttext))
    files = len(list(corpus.iterdir()))
    # Under its default, forkserver, the workers' CPU time would go uncounted.
    LocalPipelineExecutor(steps, files, cores, logging_dir=str(out / "logs"), start_method="fork").run()
    return sum(int(path.read_text().splitlines()[1]) for path in out.glob("*.ds.metadata"))


def fasttext_filter(model: str, label: str, threshold: str) -> object:
    from datatrove.pipeline.filters import FastTextClassifierFilter

    FastTextClassifierFilter._requires_dependencies = []  # it names another package of the same module
    keep = (label, float(threshold))
    return FastTextClassifierFilter(model, keep, save_labels_in_metadata=False, newline_replacement=" ")


def datasets(corpus: Path, tokenizer: str, end_token: str, out: Path, cores: int) -> int:
    import pyarrow.compute
    from datasets import load_dataset
    from tokenizers import Tokenizer

    encoder = Tokenizer.from_file(tokenizer)
    end = encoder.token_to_id(end_token)

    def encode(texts: list[str]) -> dict:
        return {"input_ids": [[*encoded.ids, end] for encoded in encoder.encode_batch_fast(texts)]}

    text = load_dataset("json", data_files=sorted(map(str, corpus.iterdir())), split="train", cache_dir=str(out))
    tokens = text.map(encode, input_columns="text", remove_columns=text.column_names, batched=True, num_proc=cores)
    return pyarrow.compute.sum(pyarrow.compute.list_value_length(tokens.data["input_ids"])).as_py()


if __name__ == "__main__":
    tool, corpus, tokenizer, end, out, cores, *more = sys.argv[1:]
    run = {"datatrove": datatrove, "datasets": datasets}[tool]
    count = run(Path(corpus), tokenizer, end, Path(out), int(cores), *more)
    Path(out, "count").write_text(str(count))
