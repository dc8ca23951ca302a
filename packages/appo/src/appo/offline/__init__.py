"""Prior knowledge: scripts, demonstrations and behaviour cloning."""
