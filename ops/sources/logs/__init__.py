"""Robot logs: ROS 1 bags, MCAP and ROS 2 sqlite3."""
