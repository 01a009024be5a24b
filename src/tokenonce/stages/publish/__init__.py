"""`results/` is a view of the store: each file in it is written from records, and can be written again."""
