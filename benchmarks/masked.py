"""A masked model's training step beside transformers' own, whose head runs on every position. See training.py."""

from training import main

if __name__ == "__main__":
    main(["roberta", "roberta-dropout"])
