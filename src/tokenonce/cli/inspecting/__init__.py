"""What `tokenonce inspect` finds out about one of our datasets, and how it words that."""
