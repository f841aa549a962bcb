"""`receval serve`: its routes, its guards and the explorer."""
