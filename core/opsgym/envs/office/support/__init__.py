"""`support_escalation`: this desk's decisions over the shared tickets."""
