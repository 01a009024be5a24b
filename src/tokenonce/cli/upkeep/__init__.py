"""Looking after a store: finding what is damaged, and what nobody needs."""
