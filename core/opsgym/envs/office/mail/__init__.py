"""`email_triage`: the facts of a mail are drawn first, and its text is then written to fit them."""
