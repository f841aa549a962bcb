"""What the user is told, whatever the room: plain errors, and progress."""
