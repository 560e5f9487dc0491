"""What is kept on disk: checkpoints, status, history, findings and commands."""
