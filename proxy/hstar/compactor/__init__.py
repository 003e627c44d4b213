"""Carrying out compactions: planning in a thread, storing the plan, and the opt-in summary."""
