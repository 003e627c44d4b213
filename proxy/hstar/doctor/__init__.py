"""What `hstar doctor` tests, and what it makes of the results."""
