"""What the learner is paid: the task reward, shaping and the predictors behind it."""
