"""When a recording's frames are: at the steps of a PAVE bag, or at the commands of any other."""
