# Documents packed together, none of which sees another. It runs as it is on a laptop.
# See docs/recipes/packing.md.

sources:
  manual: {url: "python:documentation"}

tokenizers:
  own: {train: {sources: [manual], vocab_size: 2048}}

datasets:
  main: {sources: [manual], tokenizer: own, validation: 0.03}

runs:
  isolated:
    dataset: main
    model:
      type: llama
      config: {num_hidden_layers: 2, hidden_size: 64, intermediate_size: 256, num_attention_heads: 4}
    train: {steps: 100, sequence_length: 256, batch_size: 8, learning_rate: 3e-3, packing: isolated}
