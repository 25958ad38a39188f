"""LeRobot datasets of versions 2.1 and 3, whose videos must stay in step with their tables."""
