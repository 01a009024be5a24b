# Fine-tune a TorchScript model of your own on one file of dialogues. See docs/recipes/own-model.md.

sources:
  dialogues: {path: data/dialogues.txt, split_by: paragraph}   # a turn to a line, a blank line between dialogues

tokenizers:
  mine: {path: tokenizer/}

datasets:
  main: {sources: [dialogues], tokenizer: mine, validation: 0.05}

runs:
  tuned:
    dataset: main
    # Or a function of yours, such as "my_model:build" for `build` in my_model.py.
    model: &model {factory: "torch.jit:load", args: {f: model.pt, map_location: cpu}, files: [model.pt]}
    train: {epochs: 3, sequence_length: 128, batch_size: 8, learning_rate: 1e-4}
  baseline:
    dataset: main
    model: *model
