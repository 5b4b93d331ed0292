"""The commands that fetch, convert, check, edit and exchange episodes."""
