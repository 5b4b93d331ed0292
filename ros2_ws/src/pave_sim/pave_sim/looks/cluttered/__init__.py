"""The cluttered look: a lab's table with textures, clutter, sensor noise, and light and cameras that vary."""
