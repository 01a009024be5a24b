"""Building, scoring and saving models.

The planner describes a model by its *origin*, a JSON object with `objective`, `tokenizer` (a record), `config`, and:

- `type` and `length`, for a new transformers model;
- `weights`, the files of a stored transformers model;
- `factory`, with `entry`, `args` and `files`, for a user's module; once trained, it has `weights` too.
"""
