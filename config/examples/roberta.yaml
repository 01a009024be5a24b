# RoBERTa-base from scratch, on a corpus of one sample a line. See docs/recipes/roberta.md.

sources:
  corpus: {path: data/corpus.txt, split_by: line}

tokenizers:
  own: {train: {sources: [corpus], style: roberta, vocab_size: 32000, sample: 1GB, seed: 0}}

datasets:
  main: {sources: [corpus], tokenizer: own}

runs:
  roberta:
    dataset: main
    objective: masked
    model:
      type: roberta
      config: {num_hidden_layers: 12, hidden_size: 768, num_attention_heads: 12, intermediate_size: 3072,
               type_vocab_size: 1, layer_norm_eps: 1e-5}
    train:
      steps: 100k
      sequence_length: 512
      batch_size: 2048
      learning_rate: 6e-4
      schedule: linear
      warmup: 6%
      betas: [0.9, 0.98]
      weight_decay: 0.01
      packing: documents   # a line to a sequence; `packed` wastes nothing on padding
    execution: {evaluate_every: 1000}
    resources: {nodes: 2, gpus_per_node: 4, runtime: 20h}
