"""Authentication and authorization: API keys, allowed hosts and allowed origins."""
