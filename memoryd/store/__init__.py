"""The Store protocol, the tables that every store offers, and the stores themselves."""
