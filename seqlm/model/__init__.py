"""What a model is: its layer types, architecture files and stored form. Internal."""
