"""CI stages. What services share is here, and each service has a folder."""
