# Fine-tune GPT-2 on one plain-text file, beside the model as it was. See docs/recipes/fine-tune.md.

sources:
  book: {path: data/input.txt}

tokenizers:
  gpt2: {hub: openai-community/gpt2}

datasets:
  main: {sources: [book], tokenizer: gpt2, validation: 0.01}   # one document: its last 1% is held out

runs:
  tuned:
    dataset: main
    model: {pretrained: openai-community/gpt2}
    # Sized for a laptop's CPU. On a GPU, try {epochs: 3, sequence_length: 1024, batch_size: 8}.
    train: {steps: 20, sequence_length: 128, batch_size: 4, learning_rate: 1e-4}
  baseline:
    dataset: main
    model: {pretrained: openai-community/gpt2}
