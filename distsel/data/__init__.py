"""Every source behind one interface: read these columns of these rows."""
