"""What an algorithm is given, and what it must provide."""
