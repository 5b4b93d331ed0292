"""Training the actor. Start at `actor`.

It imports the models, the feature cache and the labels, none of which import it.
"""
