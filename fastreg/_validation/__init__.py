"""Cross-validation in three stages: folds, held-out predictions, and the choice among them."""
