"""Looking into any bag: a summary of its topics, and a first robot profile drafted from them."""
