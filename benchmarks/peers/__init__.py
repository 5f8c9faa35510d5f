"""Other schedulers, each at the best settings found for it.

Each has a program with two commands:

    start ADDRESS         Stores the [id, due ms, payload] rows of the JSON on its standard input,
                          and prints the seconds that took.
    work ADDRESS MODE     Prints "ready", then "id due_ns received_ns" for each job, which does
                          nothing else. MODE is "burst" or "prompt".

A job counts when its handler is entered, before the peer has recorded that it ran.
"""
