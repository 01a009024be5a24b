# The first 2 GB of text of FineWeb-Edu's sample of 10 billion tokens. docs/downloads.md explains each setting.
#
#     snakemake prepare --cores 8 --configfile config/examples/fineweb-edu.yaml

sources:
  fineweb-edu:
    hub: HuggingFaceFW/fineweb-edu
    subset: sample-10BT    # or one crawl, such as CC-MAIN-2024-10. Without this line, all 1.3 trillion tokens
    limit: 2GB             # Parquet files are fetched whole, and these have about 2 GB each
    scores: {edu: {field: int_score}}

tokenizers:
  gpt2: {hub: openai-community/gpt2}

datasets:
  fineweb-edu:
    sources: [fineweb-edu]
    tokenizer: gpt2
    # where: {edu: {min: 4}}    # only the most educational pages. docs/scores.md says more.
