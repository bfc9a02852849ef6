"""What the ledger shows about prompt caching."""
