"""Programs that use a running stack or listen to its robot, as the `pave` commands do. No node imports them."""
