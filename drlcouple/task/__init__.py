"""What is observed and rewarded, and how episodes end."""
