"""The host stage: conversations, profiles, roles and rules."""
