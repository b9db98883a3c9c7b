"""Language models, as functions over tensor ops."""
