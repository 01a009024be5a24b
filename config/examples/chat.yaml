# From a base model to chat, to preferences, to scores. docs/fine-tuning.md and docs/preferences.md explain it.
# It takes hours on a laptop, and needs the extras `lora` and `harness`.
#
#     snakemake --cores 8 --configfile config/examples/chat.yaml
#     tokenonce generate dpo "Name three rivers." --configfile config/examples/chat.yaml

sources:
  chats: {hub: HuggingFaceH4/no_robots, messages: messages}
  pairs:
    {hub: HuggingFaceH4/ultrafeedback_binarized, split: train_prefs, limit: 10MB, chosen: chosen, rejected: rejected}

tokenizers:
  smol: {hub: HuggingFaceTB/SmolLM2-135M-Instruct}    # the base model's, with a chat template

datasets:
  chats: {sources: [chats], tokenizer: smol, dedup: exact}
  pairs: {sources: [pairs], tokenizer: smol, validation: 0.05}

tasks:
  arc: {harness: arc_easy, limit: 500}

runs:
  base:
    model: {pretrained: HuggingFaceTB/SmolLM2-135M}
    evaluate: [arc]
  sft:
    dataset: chats
    model: {pretrained: HuggingFaceTB/SmolLM2-135M}
    train: {epochs: 1, sequence_length: 1024, batch_size: 8, learning_rate: 1e-4}
    evaluate: [arc]
  dpo:
    dataset: pairs
    objective: preference
    model: {run: sft, lora: {rank: 16, alpha: 32}}
    train: {epochs: 1, sequence_length: 1024, batch_size: 16, learning_rate: 5e-5, beta: 0.1}
    evaluate: [arc]
