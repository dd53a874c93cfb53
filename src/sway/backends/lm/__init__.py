"""The Hugging Face language-model backend: one loaded base that serves every view."""
