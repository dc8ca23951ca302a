"""The scout: it explores, learns the way to each goal from all experience, and teaches that."""
