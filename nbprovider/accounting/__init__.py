"""The ledger, prices, the budget and prompt-cache analysis."""
