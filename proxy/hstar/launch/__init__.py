"""Running an agent against hstar, with no file of the user's changed."""
