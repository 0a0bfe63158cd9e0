"""The stages of a build and of a conversion job. They know no scheduler.

``stages`` gives a build's order: ``planning``, ``fitting``, ``writing`` (after ``shuffling``, if
the spec asks for it) and ``publishing``. ``samples`` turns a unit's files into samples for them.
``converting`` is the conversion job, and ``file_tasks`` is what the public tasks do.
"""
