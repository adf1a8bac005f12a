"""What we add to the paper: a network that reads the detector's cues, voting, instances, presence and ensembles."""
