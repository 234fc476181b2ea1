"""`learner=residual`: a small correction to what the user runs today."""
