"""The dashboard: pages rendered on the server, from nothing but calls to the service."""
