"""`jit`. A call takes one of three ways, and `jit.py` chooses.

It is traced:
    signature    takes the arguments apart, and says which calls may share a trace
    budget       says whether a new trace is worth its time
    recording    traces the function, and sorts its changes to Python's state:
    bindings       those that each call can repeat; any other is an obstacle
    observer     hears which code runs, through `listening`, and reads its names with `bytecode`
    reachable    walks what that code can reach, as far as `libraries` does not trust it,
    watches        and keeps each piece as it was
    places       finds the variables that may hold another tensor next time
    rules        does the observer's work for gradient rules that run later

It uses a trace:
    entry        a recording without the tensors of its own call
    generated    the Python that tests an entry's watches and makes the call,
    native_call    which is one native function if no gradient can be asked of it

It runs plainly:
    plain_call   the function itself, on tensors
    advice       the warnings that say why
"""
