"""Cross-validation: it hands the solver a task for each fold, and scores their predictions."""
