"""Reading the requests and replies of the three model APIs."""
