"""Which of two answers is preferred, where neither is simply right or wrong."""
