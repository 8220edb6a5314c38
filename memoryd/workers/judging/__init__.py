"""What a chat model does in the background, if one is set. Nothing else waits for it."""
