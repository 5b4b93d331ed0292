"""What a round will cost, from a few timed steps. It trains a throwaway actor, and stores nothing."""
