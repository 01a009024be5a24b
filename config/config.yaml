# The demo: real text that comes with Python, a tokenizer trained on it, and a small GPT-2.
# docs/config.md lists every setting, and examples/ has recipes to start from.

shard_size: 1MB

sources:
  manual: {url: "python:documentation"}
  library: {url: "python:library"}

tokenizers:
  own: {train: {sources: [manual, library], vocab_size: 2048}}

datasets:
  main:
    sources: [manual, library]
    tokenizer: own
    validation: 0.03

runs:
  small:
    dataset: main
    model: {type: gpt2, config: {n_layer: 2, n_embd: 128, n_head: 4, attn_pdrop: 0, embd_pdrop: 0, resid_pdrop: 0}}
    train: {steps: 300, sequence_length: 128, batch_size: 16, learning_rate: 3e-3}
