"""The probe that reads the training data, and no fine-tune."""
