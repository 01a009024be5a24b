# Web text made fit for training: cleaned, deduplicated, and cleared of a benchmark's passages.
# Put your files where the paths say, or change the paths, then:
#   snakemake prepare --cores 8 --configfile config/examples/web.yaml
# docs/cleaning.md and docs/deduplication.md explain each setting.

sources:
  crawl:
    path: data/crawl          # JSON Lines, Parquet, Common Crawl's WET files...
    language: en
    clean:
      preset: web
      mask: true              # e-mail and IP addresses
      # gopher_quality: {min_words: 30}
      # c4: false
      # custom: filters:keep  # the function `keep` in your filters.py

tokenizers:
  gpt2: {hub: openai-community/gpt2}

tasks:
  lambada: {type: last_word, path: data/lambada_test.jsonl}

datasets:
  web:
    sources: [crawl]
    tokenizer: gpt2
    dedup: near
    decontaminate: [lambada]
