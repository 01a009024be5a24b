# Four runs on one tokenization. It runs as it is on a laptop. See docs/recipes/sweep.md.

sources:
  manual: {url: "python:documentation"}

tokenizers:
  own: {train: {sources: [manual], vocab_size: 2048}}

datasets:
  main: {sources: [manual], tokenizer: own, validation: 0.03}

runs:
  small:
    dataset: main
    model: {type: gpt2, config: {n_embd: 64, n_head: 4}}
    train: {steps: 100, sequence_length: 128, batch_size: 8}
    sweep:
      train.learning_rate: [1e-3, 3e-3]
      model.config.n_layer: [1, 2]
