"""From uncertainty to decisions: what to automate, to mend, and to try next."""
