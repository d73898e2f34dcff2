"""How a mark reaches rows that were written before it.

Generation traces one step for each table: which columns of its parents go into which of its own. A task logs
the steps by which it built, each with the time for which it held. Today's marks are then followed along the
logged steps, to the rows that those wrote.
"""
