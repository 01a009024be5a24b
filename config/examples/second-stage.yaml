# Two stages in the manner of OLMo 2, in miniature: pretrain, anneal on a new mixture three times, and average.
# It runs as it is on a laptop. See docs/recipes/second-stage.md.

sources:
  library: {url: "python:library"}
  manual: {url: "python:documentation"}

tokenizers:
  own: {train: {sources: [library, manual], vocab_size: 2048}}

datasets:
  broad: {sources: [library], tokenizer: own}
  choice: {sources: {library: 0.5, manual: 0.5}, tokenizer: own, validation: 0.03}

runs:
  first:
    dataset: broad
    model:
      type: olmo2
      config: {num_hidden_layers: 2, hidden_size: 64, intermediate_size: 256, num_attention_heads: 4}
    train: {steps: 150, sequence_length: 128, batch_size: 8, learning_rate: 3e-3, schedule: constant}
  before:   # where the second stage starts, scored on the same text as its results
    dataset: choice
    model: {run: first}
  second:
    dataset: choice
    model: {run: first}
    train: {steps: 50, sequence_length: 128, batch_size: 8, learning_rate: 3e-3, schedule: linear, warmup: 0}
    sweep: {train.seed: [1, 2, 3]}
  soup:
    model: {average: [second]}
