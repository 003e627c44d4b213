"""The HTTP server: who may call, which route does what, and the pages that hstar serves itself."""
