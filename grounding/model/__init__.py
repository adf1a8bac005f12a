"""The network, its loss and its decoders."""
