"""Planning the runs: their models, the gate, training and scores."""
