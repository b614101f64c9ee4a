"""Reading and writing files: tables of models and logs, result files and checkpoints."""
