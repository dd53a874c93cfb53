"""Classification and regression: a head turns a whole text into a logit for each class, or one."""
