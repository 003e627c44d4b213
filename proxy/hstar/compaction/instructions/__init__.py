"""Instructions: what cannot be fetched again, and so is kept word for word in room of its own."""
