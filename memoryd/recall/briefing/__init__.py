"""The context: text for an agent's prompt, built with no query."""
