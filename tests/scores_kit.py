"""A corpus whose records have numbers, and small models to score it with."""

import json
import random
from functools import cache

from project import prose, reference_ids

FUNCTIONS = "def commas(texts, per=1):\n    return [text.count(',') / per for text in texts]\n"


def scored_corpus(project, count=120):
    """Write it, and give its config and its records."""
    chance = random.Random(0)
    records = [{"text": text, "edu": chance.randrange(5), "meta": {"p": chance.random()}} for text in prose(count)]
    config = project.small_corpus(1)
    write_records(project, records)
    project.write("mine.py", FUNCTIONS)
    config["datasets"]["main"]["validation"] = 0
    return config, records


def write_records(project, records, name="data/a.jsonl"):
    project.write(name, "".join(json.dumps(record) + "\n" for record in records))


def ids_of(records):
    return reference_ids([record["text"] for record in records])


def stored_scores(project, name, dataset="main"):
    """In the order of the files."""
    from tokenonce.data.arrays import map_array
    from tokenonce.data.scores import shard_scores
    from tokenonce.plan.data.datasets import dataset as prepared
    from tokenonce.plan.data.scores import scores

    with project.inside():
        plan = project.plan()
        (source,) = prepared(plan, dataset).sources
        found = scores(plan, source.name, name)
        indexes = [map_array(plan.store.path(shard.record["files"]["index"])) for shard in source.as_listed]
        pairs = zip(source.as_listed, indexes, strict=True)
        return [value for shard, index in pairs for value in shard_scores(plan.store, found.of(shard.piece), index)]


@cache
def _word_pieces():
    from tokenizers.implementations import BertWordPieceTokenizer

    tokenizer = BertWordPieceTokenizer()
    tokenizer.train_from_iterator(prose(200), vocab_size=500, show_progress=False)
    return tokenizer.get_vocab()


def save_classifier(folder, model_type="bert", labels=("bad", "good"), **settings):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 48}
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=500, initializer_range=0.5, id2label=dict(enumerate(labels)), **sizes | settings
    )
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    transformers.BertTokenizer(vocab=dict(_word_pieces())).save_pretrained(folder)


def library_logits(name, texts, max_length):
    """Each text alone, as transformers' documentation has it."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
    inputs = (tokenizer(text, truncation=True, max_length=max_length, return_tensors="pt") for text in texts)
    with torch.no_grad():
        return torch.cat([model(input_ids=each["input_ids"]).logits for each in inputs])
