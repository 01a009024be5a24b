"""The only stage that uses the network: corpora, tokenizers and models go into the store, and stay pinned there.

The planner imports `names` and `choose`, so those two need the standard library alone.
"""
