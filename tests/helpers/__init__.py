"""Code that several test modules share. Tests never import each other."""
