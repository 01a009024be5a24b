"""The built-in rules that judge a text, for cleaning and for scores."""
