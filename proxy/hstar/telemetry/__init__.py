"""What an operator sees: metrics, events, costs and totals of the ledger."""
