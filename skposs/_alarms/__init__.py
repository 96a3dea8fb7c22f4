"""From healthy rows to an alarm, and what the alarm says of single columns."""
