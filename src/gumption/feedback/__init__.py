"""Those who compare clips: a person at a local page, or a script."""
