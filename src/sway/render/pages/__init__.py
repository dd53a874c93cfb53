"""The HTML pages for a report and for a comparison, which share their layout."""
