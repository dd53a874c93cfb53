"""The embedding task: a sentence encoder turns a text into one vector."""
