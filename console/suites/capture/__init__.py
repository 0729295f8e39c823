"""Is a change-data-capture worker really ready, and has the server really let it go?"""
