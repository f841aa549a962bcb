"""The one training loop, early stopping and tuning. Nothing here ever sees test rows."""
