"""What runs in production: policies, actors, plans, the ledger and ONNX. It imports no torch."""
