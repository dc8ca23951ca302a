"""The CNN that foresees passes and the expert's actions."""
