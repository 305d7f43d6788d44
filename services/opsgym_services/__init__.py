"""The stateless tool services. They read and change business records, and never see tasks, rewards or answers."""
