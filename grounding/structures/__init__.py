"""The plain records and tensors that the other parts pass around."""
