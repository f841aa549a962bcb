"""What each modality is worth, from closed forms on training and validation rows."""
