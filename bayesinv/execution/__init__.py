"""Where batches of models run, with their progress and checkpoints."""
