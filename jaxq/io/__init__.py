"""Reading models and logs from the files that users have."""
