"""The mode `manage`: injecting memory, and keeping a session within the model's window."""
