"""Running SLAM engines, scoring trajectories, and deciding whether they got worse."""
