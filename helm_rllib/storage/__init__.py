"""The run folder, its checkpoints, and their earlier formats."""
