"""The seq2seq task: an encoder reads the prompt, and a decoder predicts the answer's tokens."""
