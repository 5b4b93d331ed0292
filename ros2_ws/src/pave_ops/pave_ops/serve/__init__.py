"""`pave serve`: a bundle or a checkpoint behind openpi's websocket protocol."""
