"""Token counts, by the rule that budgets are stated in: four characters to a token."""

CHARS_PER_TOKEN = 4


def count_tokens(text: str) -> int:
    return -(-len(text) // CHARS_PER_TOKEN)
