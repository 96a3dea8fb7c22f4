"""From what the user passes to standardised blocks of rows."""
