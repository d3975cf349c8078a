"""The units of work. Each states its own inputs, cost and output, and knows no spec or workspace."""
