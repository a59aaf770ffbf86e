"""What the models are built from. Each model's own rule is in its file, one folder up."""
