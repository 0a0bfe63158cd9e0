"""Reading a built dataset: samples, epochs, and its transforms at serving time.

``dataset`` is the way in. ``chunks`` fetches stored chunks, through ``cache``. For an ``epoch``,
``order`` shuffles the rows and ``schedule`` divides them among ranks.
"""
