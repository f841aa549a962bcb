"""What Blend and auto are made of: linear experts, and their fitted sum."""
