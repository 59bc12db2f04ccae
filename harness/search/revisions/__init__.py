"""What bisects over commits and over releases share."""
