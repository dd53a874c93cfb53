"""One file for each kind of fault that an audit looks for, or for two that are akin."""
