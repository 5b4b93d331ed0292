"""From a round's episodes and labels to the actor's batches: every frame that could be drawn, and each draw."""
