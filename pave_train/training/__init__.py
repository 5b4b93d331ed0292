"""Training the actor. Start reading at `actor.train_actor`.

It imports the models, the feature cache and the labels, none of which import it.
"""
