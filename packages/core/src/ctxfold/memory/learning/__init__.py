"""`learn=True`: what one conversation leaves for the same user's next.

words.py finds the user's own words, facts.py the lasting ones among them by forms.py, and record.py what the
conversation did. archive.py keeps both, learner.py does so off the request's path, and briefing.py gives them
to a new conversation.
"""
