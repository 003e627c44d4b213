"""Pure: a conversation as neutral items. Its steps, its actions, its size, and who spoke."""
