"""Conversations: as documents of a piece, and as the ids and masks that a chat template makes of them."""
