"""Running a plan. Nothing here knows a kind of task or a method."""
