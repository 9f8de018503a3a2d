"""Every kind of source, behind one protocol."""
