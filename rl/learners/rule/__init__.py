"""`learner=rule`: tuning the parameters of a user's rule."""
