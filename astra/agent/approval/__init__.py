"""Deciding which actions need the consent of the user, and asking for it."""
