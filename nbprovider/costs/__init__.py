"""Prices, the ledger and the budget."""
