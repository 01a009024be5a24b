# A weighted mixture, with a limit on repeats. It runs as it is on a laptop. See docs/recipes/mixture.md.

sources:
  library: {url: "python:library"}
  manual: {url: "python:documentation"}

tokenizers:
  own: {train: {sources: [library, manual], vocab_size: 2048}}

datasets:
  mixed:
    sources: {library: 0.3, manual: 0.7}
    tokenizer: own
    validation: 0.03
  code:   # the same shards, and no second tokenization
    sources: [library]
    tokenizer: own
    validation: {sources: [manual]}

runs:
  mixed:
    dataset: mixed
    model: &model {type: gpt2, config: {n_layer: 2, n_embd: 64, n_head: 4}}
    train: &train {tokens: 200k, sequence_length: 128, batch_size: 8, learning_rate: 3e-3, max_repeats: 4}
  code-only:
    dataset: code
    model: *model
    train: *train
