"""Every probe's verdict on adapters whose truth is known."""
