"""What we add to the paper: a network that reads the detector, voting, instances, absence, order and ensembles."""
