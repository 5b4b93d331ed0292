"""How a process uses its computer: signals, memory, worker processes, and where its ROS traffic may go."""
