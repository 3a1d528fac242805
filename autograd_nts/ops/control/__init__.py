"""The operators that hold programs: loops and branches. Users reach them through `transforms`."""
