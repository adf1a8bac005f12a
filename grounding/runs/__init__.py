"""What a run stores: its settings, its folder and its checkpoints."""
