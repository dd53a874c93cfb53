"""What `sway audit` finds in public data, as it is and with faults put in, and what that costs."""
