"""What turns a picture into keywords."""
