# The first 2 GB of text of The Pile, as GPT-2's tokens, on a small disk. docs/downloads.md explains each setting.
#
#     snakemake prepare --cores 8 --configfile config/examples/pile.yaml

sources:
  pile:
    hub: monology/pile-uncopyrighted
    files: [train/*.jsonl.zst]
    limit: 2GB        # the download stops within the first file; remove this to take all thirty
    keep: [tokens]    # downloads and text go once their tokens have landed
    # where: {meta.pile_set_name: [Wikipedia (en), ArXiv]}

tokenizers:
  gpt2: {hub: openai-community/gpt2}

datasets:
  pile:
    sources: [pile]
    tokenizer: gpt2
    validation: {fraction: 0.01, max_tokens: 5M}
