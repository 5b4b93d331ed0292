"""How the twin's table looks. A look changes the pictures and never the physics."""
