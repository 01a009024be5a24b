"""The stage `clean`: repairing a piece's documents, and dropping those that a step rejects."""
