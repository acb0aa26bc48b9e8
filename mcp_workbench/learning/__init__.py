"""`workbench learn`: exploring a server, and writing a suite for it. The door is `learner.Learner`."""
