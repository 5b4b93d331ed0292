"""The console's web server, and the state and words that it sends to a page.

It imports the console's logic, which does not import it.
"""
