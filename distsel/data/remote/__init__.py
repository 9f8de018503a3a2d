"""Object stores and web servers, where requests and their latency decide the time."""
